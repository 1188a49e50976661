/* Where attached hints are kept. */
#ifndef CBO_HINTS_STORED_H
#define CBO_HINTS_STORED_H

/* In the order of the columns of cbo.attached_hints, and of what is stored. */
enum StoredField
{
	STORED_HINTS,
	STORED_NOTE,
	STORED_BY,
	STORED_AT,
	STORED_FIELDS
};

typedef struct StoredHints
{
	int64 query_id;
	const char *fields[STORED_FIELDS]; /* all but the hints may be NULL */
} StoredHints;

typedef void (*StoredHintsVisitor)(const StoredHints *stored, void *state);

/* Visits the latest hints. What the visitor allocates in the current context is freed. */
extern void stored_hints_scan(StoredHintsVisitor visit, void *state);

/* These run DDL, as the extension's owner. The caller keeps out other changes. */
extern void stored_hints_add(const StoredHints *stored);
extern bool stored_hints_remove(int64 query_id);

#endif
