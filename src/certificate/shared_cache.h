/* The certificates that all sessions share, in a fixed amount of memory. */
#ifndef CBO_CERTIFICATE_SHARED_CACHE_H
#define CBO_CERTIFICATE_SHARED_CACHE_H

/* Within the current database. */
typedef struct CacheKey
{
	Oid relid;
	uint64 meaning; /* a column's, or 0 for the table's zones */
} CacheKey;

/* A copy in the current memory context, or NULL. */
extern char *shared_cache_get(CacheKey key, Size *size);

extern bool shared_cache_has(CacheKey key);

/* May drop the bytes, now or later. */
extern void shared_cache_put(CacheKey key, const char *bytes, Size size);

#endif
