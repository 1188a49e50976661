/* The keys of the N best rows that a sort is known to have been given. */
#ifndef CBO_RUNTIME_TOP_N_LEADERS_H
#define CBO_RUNTIME_TOP_N_LEADERS_H

#include "executor/tuptable.h"
#include "lib/binaryheap.h"
#include "utils/sortsupport.h"

#include "runtime/top_n_trace.h"

typedef struct Leaders
{
	const KeyedNode *input;
	bool has_all_keys; /* of the sort */
	int npresorted;
	SortSupportData orders[MAX_TOP_N_KEYS];
	MemoryContext memory;
	binaryheap *heap;          /* of arrays of NullableDatum, the worst first */
	const NullableDatum *last; /* the Nth best; NULL while there are fewer */
} Leaders;

extern void leaders_init(Leaders *leaders, const PlanState *sort, const KeyedNode *input);

/* Forgets all rows. A bound that is too large to follow leaves the heap NULL. */
extern void leaders_restart(Leaders *leaders, int64 bound);

/* For a row of the sort's input that is not outranked. */
extern void leaders_add(Leaders *leaders, TupleTableSlot *row);

/*
 * Would N rows come before whatever is made of this one? A tie on every key counts too: SQL leaves
 * open which of the tied rows a LIMIT returns, and WITH TIES sets no bound.
 */
static inline bool
leaders_outrank(Leaders *leaders, const KeyedNode *place, TupleTableSlot *row)
{
	for (int i = 0; i < place->nkeys; i++)
	{
		bool is_null;
		Datum value = slot_getattr(row, place->columns[i], &is_null);
		int order = ApplySortComparator(value, is_null, leaders->last[i].value,
		                                leaders->last[i].isnull, &leaders->orders[i]);

		/* An Incremental Sort stops reading when it sees a row of the next group. */
		if (order != 0)
			return order > 0 && i >= leaders->npresorted;
	}
	return leaders->has_all_keys && place->nkeys == leaders->input->nkeys;
}

#endif
