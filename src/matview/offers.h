/* This session's knowledge of the offered views. */
#ifndef CBO_MATVIEW_OFFERS_H
#define CBO_MATVIEW_OFFERS_H

#include "matview/view_certificate.h"
#include "matview/screen.h"

/* What the last checks of a view found. See freshness.c. */
typedef struct CheckMemo
{
	uint64 fresh_for;
	TableSet stale_tables;
	const char *stale_because;
	TimestampTz stale_until;
	uint64 functions_hash;
	uint64 functions_hashed_at;
} CheckMemo;

/* Stays in memory until the transaction ends, even if it is no longer valid. */
typedef struct Offer
{
	Oid view;
	bool is_valid;
	int generation;  /* differs after any change to the view */
	int64 staleness; /* or NOT_OFFERED */
	const Definition *definition;
	const ViewCertificate *certificate; /* NULL if it has none for this definition */
	const JoinFacts *joins;
	const Supply *supply; /* NULL if the definition has a flaw */
	CheckMemo memo;
	MemoryContext memory;
} Offer;

extern void offers_init(void);

/* Takes a few instructions. */
extern bool offers_exist(void);

/* The offers of views that read any of these tables. */
extern List *offers_over(const List *tables);

/* All the tables that offered views read. */
extern List *offers_tables(void);

/* NULL unless the view is in the stored list. */
extern Offer *offer_of(Oid view);

/* Grows with each change to any function. */
extern uint64 offers_function_changes(void);

#endif
