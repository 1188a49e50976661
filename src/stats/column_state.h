/* The inside of a ColumnSketch, for the code that feeds it and the code that merges it. */
#ifndef CBO_STATS_COLUMN_STATE_H
#define CBO_STATS_COLUMN_STATE_H

#include "sketch/recurrence.h"
#include "stats/column_sketch.h"

struct ColumnSketch
{
	ValueType type;
	MemoryContext context;
	Hll *hll;
	HotKeys *hot;
	Recurrence *recurrence; /* NULL if every row is read */
	uint32 cluster;
	double unseen_values; /* distinct ones, in rows that were not read */
	int64 nvalues;
	uint64 total_width;
	Size max_width;
	bool has_range;
	bool range_is_lost; /* merged statistics had a bound too wide to keep */
	Datum min;
	Datum max;

	/* A key of a type passed by reference gets a copy of its value once it has come this often. */
	int64 count_to_copy;
	Size copied_bytes;
	Size max_copied_bytes;
};

extern void column_sketch_extend_range(ColumnSketch *sketch, Datum value);
extern void column_sketch_copy_key_value(ColumnSketch *sketch, HotKey *key, Datum value);

#endif
