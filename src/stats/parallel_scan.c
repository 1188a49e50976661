/*
 * Each process digests its share of the blocks. Then the workers, one after the other, stream their
 * digests to the leader. The result depends on how many workers there were, but not on their speed.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "optimizer/paths.h"
#include "storage/condition_variable.h"
#include "storage/proc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"
#include "utils/wait_event.h"

#include "stats/parallel_scan.h"
#include "stats/progress.h"

#define KEY_TASK 1
#define KEY_QUEUES 2
#define QUEUE_BYTES ((Size) 128 * 1024)

/* As for CREATE INDEX. With less, the sample and the sketches would pay for the speed. */
#define MIN_SHARE_BYTES ((Size) 32 * 1024 * 1024)

/* As for a query, each further worker takes a table this many times as large. */
#define PAGES_FACTOR_PER_WORKER 3

typedef struct SharedTask
{
	Oid relid;
	BlockChoice choice;
	DigestShape shape;        /* without its sets of columns */
	pg_atomic_uint32 nshares; /* 0 until the leader knows how many workers it got */
	ConditionVariable counted;
	bool sketched[MaxHeapAttributeNumber + 1];
	bool sampled[MaxHeapAttributeNumber + 1];
} SharedTask;

PGDLLEXPORT void cbo_parallel_scan_main(dsm_segment *segment, shm_toc *toc);

static bool
is_parallel_safe(Oid function)
{
	return !OidIsValid(function) || func_parallel(function) == PROPARALLEL_SAFE;
}

/* Arrays and records count as the planner counts them: by their own functions. */
static bool
types_are_parallel_safe(Relation table, const Bitmapset *attnums)
{
	for (int attnum = 0; (attnum = bms_next_member(attnums, attnum)) > 0;)
	{
		const TypeCacheEntry *type = lookup_type_cache(
		    TupleDescAttr(RelationGetDescr(table), attnum - 1)->atttypid,
		    TYPECACHE_CMP_PROC | TYPECACHE_HASH_PROC | TYPECACHE_HASH_EXTENDED_PROC);

		if (!is_parallel_safe(type->cmp_proc) || !is_parallel_safe(type->hash_proc) ||
		    !is_parallel_safe(type->hash_extended_proc))
			return false;
	}
	return true;
}

static int
workers_for_size(Relation table, BlockNumber pages)
{
	int workers = RelationGetParallelWorkers(table, -1);

	if (workers >= 0)
		return workers;
	workers = 0;
	for (int64 least = Max(min_parallel_table_scan_size, 1); least <= pages;
	     least *= PAGES_FACTOR_PER_WORKER)
		workers++;
	return workers;
}

static int
workers_wanted(Relation table, const BlockChoice *choice, DigestShape shape)
{
	int workers =
	    Min(workers_for_size(table, choice->chosen_pages), max_parallel_maintenance_workers);

	if (workers == 0 || !IsUnderPostmaster || IsInParallelMode() ||
	    RelationUsesLocalBuffers(table) || !block_scan_is_divisible(table) ||
	    !types_are_parallel_safe(table, shape.sketched))
		return 0;
	shape.nshares = (int) Min((Size) workers + 1, shape.memory / MIN_SHARE_BYTES);
	while (shape.nshares > 1 && !digest_is_precise(&shape))
		shape.nshares--;
	return Max(shape.nshares - 1, 0);
}

static Digest *
digest_share(Relation table, const BlockChoice *choice, const DigestShape *shape)
{
	Digest *digest = digest_create(RelationGetDescr(table), shape);

	block_scan_chosen(table, choice, digest);
	return digest;
}

static shm_mq *
queue_of(char *queues, int worker)
{
	return (shm_mq *) (queues + worker * QUEUE_BYTES);
}

static void
send_buffer(ByteSink *sink)
{
	if (shm_mq_send(sink->arg, sink->buffer.len, sink->buffer.data, false, true) != SHM_MQ_SUCCESS)
		ereport(ERROR, (errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("the gather's leader has left")));
	resetStringInfo(&sink->buffer);
}

static DigestShape
shape_for_worker(SharedTask *task)
{
	DigestShape shape = task->shape;

	while ((shape.nshares = (int) pg_atomic_read_u32(&task->nshares)) == 0)
		ConditionVariableSleep(&task->counted, PG_WAIT_EXTENSION);
	ConditionVariableCancelSleep();
	shape.share = ParallelWorkerNumber + 1;
	for (int attnum = 1; attnum <= MaxHeapAttributeNumber; attnum++)
	{
		if (task->sketched[attnum])
			shape.sketched = bms_add_member(shape.sketched, attnum);
		if (task->sampled[attnum])
			shape.sampled = bms_add_member(shape.sampled, attnum);
	}
	return shape;
}

/* The server has given the worker the leader's role, restrictions, settings and snapshot. */
void
cbo_parallel_scan_main(dsm_segment *segment, shm_toc *toc)
{
	SharedTask *task = shm_toc_lookup(toc, KEY_TASK, false);
	shm_mq *queue = queue_of(shm_toc_lookup(toc, KEY_QUEUES, false), ParallelWorkerNumber);
	DigestShape shape = shape_for_worker(task);
	Relation table = table_open(task->relid, AccessShareLock);
	ByteSink sink = {.drain = send_buffer};

	shm_mq_set_sender(queue, MyProc);
	sink.arg = shm_mq_attach(queue, segment, NULL);
	initStringInfo(&sink.buffer);
	digest_serialize(digest_share(table, &task->choice, &shape), &sink);
	if (sink.buffer.len > 0)
		send_buffer(&sink);
	table_close(table, AccessShareLock);
}

/* A worker that fails has sent its error before it leaves the queue. */
static void
receive_buffer(ByteSource *source)
{
	void *data;

	if (shm_mq_receive(source->arg, &source->left, &data, false) != SHM_MQ_SUCCESS)
	{
		CHECK_FOR_INTERRUPTS();
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		                errmsg("lost connection to parallel worker")));
	}
	source->at = data;
}

static SharedTask *
share_task(ParallelContext *context, Relation table, const BlockChoice *choice,
           const DigestShape *shape)
{
	shm_toc_estimate_chunk(&context->estimator, sizeof(SharedTask));
	shm_toc_estimate_chunk(&context->estimator, context->nworkers * QUEUE_BYTES);
	shm_toc_estimate_keys(&context->estimator, 2);
	InitializeParallelDSM(context);

	SharedTask *task = shm_toc_allocate(context->toc, sizeof(SharedTask));
	char *queues = shm_toc_allocate(context->toc, context->nworkers * QUEUE_BYTES);

	*task = (SharedTask){.relid = RelationGetRelid(table), .choice = *choice, .shape = *shape};
	task->shape.sketched = task->shape.sampled = NULL;
	pg_atomic_init_u32(&task->nshares, 0);
	ConditionVariableInit(&task->counted);
	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(table); attnum++)
	{
		task->sketched[attnum] = bms_is_member(attnum, shape->sketched);
		task->sampled[attnum] = bms_is_member(attnum, shape->sampled);
	}
	for (int worker = 0; worker < context->nworkers; worker++)
		shm_mq_set_receiver(shm_mq_create(queue_of(queues, worker), QUEUE_BYTES), MyProc);
	shm_toc_insert(context->toc, KEY_TASK, task);
	shm_toc_insert(context->toc, KEY_QUEUES, queues);
	return task;
}

static void
merge_worker(ParallelContext *context, int worker, Digest *digest)
{
	shm_mq *queue = queue_of(shm_toc_lookup(context->toc, KEY_QUEUES, false), worker);
	ByteSource source = {.refill = receive_buffer,
	                     .arg =
	                         shm_mq_attach(queue, context->seg, context->worker[worker].bgwhandle)};

	digest_merge_serialized(digest, &source);
	shm_mq_detach(source.arg);
}

Digest *
parallel_scan(Relation table, const BlockChoice *choice, DigestShape shape)
{
	int workers = workers_wanted(table, choice, shape);

	if (workers == 0)
		return digest_share(table, choice, &shape);
	EnterParallelMode();

	ParallelContext *context = CreateParallelContext("pg_cbo", "cbo_parallel_scan_main", workers);
	SharedTask *task = share_task(context, table, choice, &shape);

	LaunchParallelWorkers(context);
	shape.nshares = context->nworkers_launched + 1;
	pg_atomic_write_u32(&task->nshares, shape.nshares);
	ConditionVariableBroadcast(&task->counted);
	ereport(DEBUG1, (errmsg_internal("gathering \"%s\" with %d parallel workers",
	                                 RelationGetRelationName(table), context->nworkers_launched)));

	Digest *digest = digest_share(table, choice, &shape);

	progress_set_phase(PHASE_MERGING);
	WaitForParallelWorkersToAttach(context);
	for (int worker = 0; worker < context->nworkers_launched; worker++)
		merge_worker(context, worker, digest);
	WaitForParallelWorkersToFinish(context);
	DestroyParallelContext(context);
	ExitParallelMode();
	return digest;
}
