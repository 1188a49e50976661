/*
 * Reads the rows of a hash join's finished build side, from wherever the executor put them.
 *
 * Reading them afterwards costs the build nothing unless a filter is made, and lets every worker
 * see all of a shared table with no memory shared for it. The rows are counted, and a total other
 * than the executor's makes the reading void.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/hashjoin.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/sharedtuplestore.h"

#include "runtime/filter_state.h"

typedef struct Reading
{
	FilterSource *source;
	HashJoinTable table;
	BuildRowVisitor visit;
	void *context;
	MemoryContext memory;
	double rows;
	bool has_stopped;
} Reading;

static inline void
show_row(Reading *reading, MinimalTuple tuple)
{
	FilterSource *source = reading->source;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(source->context);
	ExecStoreMinimalTuple(tuple, source->build_row, false);

	MemoryContext caller = MemoryContextSwitchTo(source->context->ecxt_per_tuple_memory);

	reading->has_stopped = !reading->visit(reading->context, source->build_row);
	MemoryContextSwitchTo(caller);
	reading->rows++;
}

static void
read_chunk(Reading *reading, HashMemoryChunk chunk)
{
	for (size_t at = 0; at < chunk->used && !reading->has_stopped;)
	{
		MinimalTuple tuple = HJTUPLE_MINTUPLE(HASH_CHUNK_DATA(chunk) + at);

		show_row(reading, tuple);
		at += MAXALIGN(HJTUPLE_OVERHEAD + tuple->t_len);
	}
}

static void
read_exactly(BufFile *file, void *into, size_t size)
{
	if (BufFileRead(file, into, size) != size)
		ereport(ERROR, errcode_for_file_access(),
		        errmsg("could not read the keys of a hash join from its temporary file"));
}

static void
seek_to(BufFile *file, int segment, off_t offset)
{
	if (BufFileSeek(file, segment, offset, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(),
		        errmsg("could not seek in a temporary file of a hash join"));
}

/* Each row follows its hash value, and starts with its length. The join may append to it later. */
static void
read_batch_file(Reading *reading, BufFile *file)
{
	uint32 capacity = BLCKSZ;
	MinimalTuple tuple = palloc(capacity);
	uint32 hash_and_length[2];
	int segment;
	off_t offset;

	BufFileTell(file, &segment, &offset);
	seek_to(file, 0, 0);
	while (!reading->has_stopped &&
	       BufFileRead(file, hash_and_length, sizeof(hash_and_length)) == sizeof(hash_and_length))
	{
		if (hash_and_length[1] > capacity)
		{
			capacity = hash_and_length[1];
			tuple = repalloc(tuple, capacity);
		}
		tuple->t_len = hash_and_length[1];
		read_exactly(file, (char *) tuple + sizeof(uint32), tuple->t_len - sizeof(uint32));
		show_row(reading, tuple);
	}
	seek_to(file, segment, offset);
	pfree(tuple);
}

/* The probe side runs only during the first batch, so the others are still in their files. */
static void
read_private_table(Reading *reading)
{
	HashJoinTable table = reading->table;

	for (HashMemoryChunk chunk = table->chunks; chunk != NULL; chunk = chunk->next.unshared)
		read_chunk(reading, chunk);
	for (int i = 0; i < table->nSkewBuckets; i++)
		for (HashJoinTuple row = table->skewBucket[table->skewBucketNums[i]]->tuples;
		     row != NULL && !reading->has_stopped; row = row->next.unshared)
			show_row(reading, HJTUPLE_MINTUPLE(row));
	for (int batch = 1; batch < table->nbatch && !reading->has_stopped; batch++)
		if (table->innerBatchFile[batch] != NULL)
			read_batch_file(reading, table->innerBatchFile[batch]);
}

/*
 * A shared store hands each row to one reader, so this reads through a private copy of its read
 * positions. Nobody uses the original yet: no batch is loaded until every process has finished the
 * probe side, and this one has not.
 */
static void
read_shared_batch(Reading *reading, ParallelHashJoinBatch *batch)
{
	ParallelHashJoinState *shared = reading->table->parallel_state;
	size_t size = sts_estimate(shared->nparticipants);
	SharedTuplestore *copy = memcpy(palloc(size), ParallelHashJoinBatchInner(batch), size);
	SharedTuplestoreAccessor *store = sts_attach(copy, ParallelWorkerNumber + 1, &shared->fileset);
	MinimalTuple tuple;
	uint32 hash;

	sts_begin_parallel_scan(store);
	while (!reading->has_stopped && (tuple = sts_parallel_scan_next(store, &hash)) != NULL)
		show_row(reading, tuple);
	sts_end_parallel_scan(store);
	MemoryContextReset(reading->memory);
}

static void
read_shared_table(Reading *reading)
{
	HashJoinTable table = reading->table;

	for (dsa_pointer next = table->batches[0].shared->chunks; DsaPointerIsValid(next);)
	{
		HashMemoryChunk chunk = dsa_get_address(table->area, next);

		read_chunk(reading, chunk);
		next = chunk->next.shared;
	}
	for (int batch = 1; batch < table->nbatch && !reading->has_stopped; batch++)
		read_shared_batch(reading, table->batches[batch].shared);
}

static void
prepare_to_read(FilterSource *source)
{
	EState *estate = source->join->js.ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	source->build_row = ExecInitExtraTupleSlot(
	    estate, ExecGetResultType(innerPlanState(source->join)), &TTSOpsMinimalTuple);
	source->context = CreateExprContext(estate);
	source->context->ecxt_outertuple = source->build_row;
	MemoryContextSwitchTo(caller);
}

bool
visit_build_rows(FilterSource *source, BuildRowVisitor visit, void *context)
{
	HashJoinTable table = source->join->hj_HashTable;
	Reading reading = {.source = source, .table = table, .visit = visit, .context = context};

	if (source->build_row == NULL)
		prepare_to_read(source);

	/* NOLINTNEXTLINE(bugprone-implicit-widening-of-multiplication-result): the server's macro */
	reading.memory = AllocSetContextCreate(table->hashCxt, "pg_cbo keys", ALLOCSET_DEFAULT_SIZES);

	MemoryContext caller = MemoryContextSwitchTo(reading.memory);

	if (table->parallel_state != NULL)
		read_shared_table(&reading);
	else
		read_private_table(&reading);
	ExecClearTuple(source->build_row);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(reading.memory);
	return !reading.has_stopped && reading.rows == table->totalTuples;
}
