/* A sort does not show its own heap, so the filter keeps one of the keys alone. */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "runtime/top_n_leaders.h"

/* These two keep the heap within a few megabytes. */
#define MOST_LEADERS 10000
#define MOST_KEY_BYTES 512

void
leaders_init(Leaders *leaders, const PlanState *sort, const KeyedNode *input)
{
	const Sort *plan = (const Sort *) sort->plan;

	*leaders = (Leaders){.input = input,
	                     .has_all_keys = input->nkeys == plan->numCols,
	                     .npresorted = top_n_presorted_keys(sort),
	                     .memory = AllocSetContextCreate(CurrentMemoryContext, "pg_cbo top-N keys",
	                                                     ALLOCSET_DEFAULT_SIZES)};
	for (int i = 0; i < input->nkeys; i++)
	{
		leaders->orders[i] = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
		                                       .ssup_collation = plan->collations[i],
		                                       .ssup_nulls_first = plan->nullsFirst[i]};
		PrepareSortSupportFromOrderingOp(plan->sortOperators[i], &leaders->orders[i]);
	}
}

static int
compare_keys(Datum a, Datum b, void *context)
{
	const NullableDatum *left = (const NullableDatum *) DatumGetPointer(a);
	const NullableDatum *right = (const NullableDatum *) DatumGetPointer(b);
	Leaders *leaders = context;
	int order = 0;

	for (int i = 0; i < leaders->input->nkeys && order == 0; i++)
		order = ApplySortComparator(left[i].value, left[i].isnull, right[i].value, right[i].isnull,
		                            &leaders->orders[i]);
	return order;
}

void
leaders_restart(Leaders *leaders, int64 bound)
{
	MemoryContext caller = MemoryContextSwitchTo(leaders->memory);

	MemoryContextReset(leaders->memory);
	leaders->last = NULL;
	leaders->heap = bound > 0 && bound <= MOST_LEADERS
	                    ? binaryheap_allocate((int) bound, compare_keys, leaders)
	                    : NULL;
	MemoryContextSwitchTo(caller);
}

/* One chunk, with the values behind the array. NULL if they are long, or not in the row itself. */
static NullableDatum *
copy_keys(const Leaders *leaders, TupleTableSlot *row)
{
	int nkeys = leaders->input->nkeys;
	NullableDatum keys[MAX_TOP_N_KEYS];
	Size sizes[MAX_TOP_N_KEYS] = {0};
	Size array_size = MAXALIGN(nkeys * sizeof(NullableDatum));
	Size values_size = 0;

	for (int i = 0; i < nkeys; i++)
	{
		AttrNumber column = leaders->input->columns[i];
		const FormData_pg_attribute *type = TupleDescAttr(row->tts_tupleDescriptor, column - 1);

		keys[i].value = slot_getattr(row, column, &keys[i].isnull);
		if (keys[i].isnull || type->attbyval)
			continue;
		if (type->attlen == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(keys[i].value)))
			return NULL;
		sizes[i] = datumGetSize(keys[i].value, false, type->attlen);
		values_size += MAXALIGN(sizes[i]);
	}
	if (values_size > MOST_KEY_BYTES)
		return NULL;

	NullableDatum *copy = MemoryContextAlloc(leaders->memory, array_size + values_size);
	char *value = (char *) copy + array_size;

	for (int i = 0; i < nkeys; value += MAXALIGN(sizes[i++]))
	{
		copy[i] = keys[i];
		if (sizes[i] > 0)
			copy[i].value =
			    PointerGetDatum(memcpy(value, DatumGetPointer(keys[i].value), sizes[i]));
	}
	return copy;
}

/* Leaving a row out is always sound: the Nth best of the others is no better than the true one. */
void
leaders_add(Leaders *leaders, TupleTableSlot *row)
{
	binaryheap *heap = leaders->heap;
	NullableDatum *keys = copy_keys(leaders, row);

	if (keys == NULL)
		return;
	if (leaders->last == NULL)
		binaryheap_add(heap, PointerGetDatum(keys));
	else
	{
		binaryheap_replace_first(heap, PointerGetDatum(keys));
		pfree((void *) leaders->last);
	}
	if (heap->bh_size == heap->bh_space)
		leaders->last = (const NullableDatum *) DatumGetPointer(binaryheap_first(heap));
}
