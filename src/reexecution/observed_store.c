/*
 * Remembers, for all sessions, what runs of a statement have observed.
 *
 * Only hashes and row counts are kept. The role is part of the key, since the counts show in plans
 * and tell of rows that another role may not read. One lock guards everything. The tags may be read
 * without it, as a hint, so that a statement with no lesson takes no lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "reexecution/observed_store.h"
#include "settings.h"
#include "shared_area.h"
#include "sketch/mix.h"
#include "stats/stats.h"

/* A run must take this many times as long as another, and this much more, to be clearly slower. */
#define FAR_SLOWER 2.0
#define NOISE_SECONDS 0.1

#define STORED_LESSONS 256

typedef struct StoredLesson
{
	uint64 key;
	uint64 statistics;
	uint64 last_use;
	Lesson lesson;
} StoredLesson;

typedef struct LessonStore
{
	LWLock lock;
	uint64 clock;
	pg_atomic_uint32 count;
	pg_atomic_uint32 tags[STORED_LESSONS]; /* of the statement, whatever the role and parameters */
	StoredLesson lessons[STORED_LESSONS];
} LessonStore;

static void
initialize_store(void *area)
{
	LessonStore *store = area;

	shared_area_init_lock(&store->lock);
	pg_atomic_init_u32(&store->count, 0);
	for (int i = 0; i < STORED_LESSONS; i++)
		pg_atomic_init_u32(&store->tags[i], 0);
}

/* NULL if the statement's lessons are not to be kept. */
static LessonStore *
store_for(const Statement *statement, ParamListInfo params)
{
	static LessonStore *store;
	static bool has_asked;

	if (!cbo_remember_observed_rows || statement->facts.depends_on_session ||
	    (statement->parameters != NIL && params == NULL))
		return NULL;
	if (!has_asked)
		store = shared_area("observed rows", sizeof(LessonStore), initialize_store);
	has_asked = true;
	return store;
}

static uint32
tag_of(const Statement *statement)
{
	return (uint32) statement->facts.fingerprint;
}

static bool
may_have_lesson(LessonStore *store, const Statement *statement)
{
	uint32 count = pg_atomic_read_u32(&store->count);

	for (uint32 i = 0; i < count; i++)
		if (pg_atomic_read_u32(&store->tags[i]) == tag_of(statement))
			return true;
	return false;
}

static uint64
hash_with(uint64 hash, uint64 value)
{
	return sketch_mix(hash ^ value);
}

static uint64
parameter_hash(ParamListInfo params, int number)
{
	ParamExternData workspace;
	int16 length;
	bool is_by_value;

	if (number < 1 || number > params->numParams)
		return 0;

	const ParamExternData *param = params->paramFetch != NULL
	                                   ? params->paramFetch(params, number, true, &workspace)
	                                   : &params->params[number - 1];

	if (!OidIsValid(param->ptype) || param->isnull)
		return 0;
	get_typlenbyval(param->ptype, &length, &is_by_value);
	return datum_image_hash(param->value, is_by_value, length);
}

static uint64
key_of(const Statement *statement, ParamListInfo params)
{
	uint64 key = hash_with(statement->facts.fingerprint, (uint64) MyDatabaseId << 32 | GetUserId());
	ListCell *cell;

	foreach (cell, statement->parameters)
		key = hash_with(key, parameter_hash(params, lfirst_int(cell)));
	return key;
}

static uint64
hash_with_statistics(uint64 hash, Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		return hash;

	const FormData_pg_class *table = (Form_pg_class) GETSTRUCT(tuple);

	hash = hash_with(hash, (uint64) table->relfilenode << 32 | (uint32) table->relpages);
	hash = hash_with(hash, (uint64) Max(table->reltuples, 0));
	ReleaseSysCache(tuple);

	const TableStats *stats = stats_table(relid);

	return hash_with(hash, stats != NULL ? stats->gathered_at : 0);
}

/* Changes when a table or partition is gathered or rewritten, or the server revises its size. */
static uint64
statistics_of(const Statement *statement)
{
	volatile uint64 hash = 0;

	stats_hold();
	PG_TRY();
	{
		ListCell *cell;
		ListCell *member;

		foreach (cell, statement->relations)
			foreach (member, find_all_inheritors(lfirst_oid(cell), NoLock, NULL))
				hash = hash_with_statistics(hash, lfirst_oid(member));
	}
	PG_FINALLY();
	{
		stats_release();
	}
	PG_END_TRY();
	return hash;
}

static StoredLesson *
stored_lesson(LessonStore *store, uint64 key)
{
	for (uint32 i = 0; i < pg_atomic_read_u32(&store->count); i++)
		if (store->lessons[i].key == key)
			return &store->lessons[i];
	return NULL;
}

Lesson *
lesson_find(const Statement *statement, ParamListInfo params)
{
	LessonStore *store = store_for(statement, params);

	if (store == NULL || !may_have_lesson(store, statement))
		return NULL;

	uint64 key = key_of(statement, params);
	Lesson *lesson = palloc(sizeof(Lesson));
	uint64 statistics = 0;

	LWLockAcquire(&store->lock, LW_EXCLUSIVE);

	StoredLesson *stored = stored_lesson(store, key);

	if (stored != NULL)
	{
		stored->last_use = ++store->clock;
		statistics = stored->statistics;
		*lesson = stored->lesson;
	}
	LWLockRelease(&store->lock);
	return stored != NULL && statistics == statistics_of(statement) ? lesson : NULL;
}

static StoredLesson *
make_room(LessonStore *store)
{
	StoredLesson *oldest = &store->lessons[0];

	if (pg_atomic_read_u32(&store->count) < STORED_LESSONS)
		return &store->lessons[pg_atomic_fetch_add_u32(&store->count, 1)];
	for (int i = 1; i < STORED_LESSONS; i++)
		if (store->lessons[i].last_use < oldest->last_use)
			oldest = &store->lessons[i];
	return oldest;
}

void
lesson_store(const Statement *statement, ParamListInfo params, Lesson *lesson)
{
	LessonStore *store = store_for(statement, params);

	if (store == NULL)
		return;

	uint64 key = key_of(statement, params);
	uint64 statistics = statistics_of(statement);

	LWLockAcquire(&store->lock, LW_EXCLUSIVE);

	StoredLesson *stored = stored_lesson(store, key);

	if (stored == NULL)
		stored = make_room(store);
	store->clock++;
	if (lesson->serial == 0)
		lesson->serial = store->clock;
	*stored = (StoredLesson){key, statistics, store->clock, *lesson};
	pg_atomic_write_u32(&store->tags[stored - store->lessons], tag_of(statement));
	LWLockRelease(&store->lock);
}

static bool
are_same(const Observations *a, const Observations *b)
{
	return a->limit_came_late == b->limit_came_late && a->count == b->count &&
	       memcmp(a->items, b->items, a->count * sizeof(Observation)) == 0;
}

bool
lesson_note_run(Lesson *lesson, const Observations *used, double seconds)
{
	if (lesson->proven_seconds > 0 && are_same(used, &lesson->proven))
		return false;
	if (lesson->proven_seconds == 0 || seconds < lesson->proven_seconds)
	{
		lesson->proven = *used;
		lesson->proven_seconds = seconds;
		return true;
	}
	if (seconds < lesson->proven_seconds * FAR_SLOWER + NOISE_SECONDS)
		return false;
	lesson->observations = lesson->proven;
	lesson->rounds = MOST_LESSON_ROUNDS;
	lesson->serial = 0;
	return true;
}
