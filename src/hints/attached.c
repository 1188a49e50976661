/*
 * Hints that an administrator has attached to query ids.
 *
 * Each backend keeps a copy of cbo.stored_hints. A trigger on that table invalidates its relcache
 * entry, which reaches every session at commit, and standbys too; they then drop the copy and
 * their cached plans.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "commands/trigger.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "hints/attached.h"
#include "hints/parser.h"
#include "settings.h"
#include "stats/stats.h"
#include "stats/store.h"
#include "trees/statements.h"

PG_FUNCTION_INFO_V1(cbo_check_hints);
PG_FUNCTION_INFO_V1(cbo_announce_hints);
PG_FUNCTION_INFO_V1(cbo_query_id);

enum StoredHintsColumn
{
	STORED_QUERY_ID = 1,
	STORED_HINTS
};

typedef struct Attachment
{
	int64 query_id;
	char *hints;
} Attachment;

static post_parse_analyze_hook_type next_post_parse_analyze;
static MemoryContext copy_context;
static HTAB *attachments; /* NULL if there are none */
static Oid hints_table = InvalidOid;
static bool is_current;
static uint64 invalidations;

static void
invalidate_copy(Datum arg, Oid relid)
{
	if (OidIsValid(relid) && relid != hints_table)
		return;
	is_current = false;
	invalidations++;
	if (OidIsValid(relid))
		ResetPlanCache();
}

static void
copy_row(HeapTuple row, TupleDesc columns)
{
	bool id_is_null;
	bool hints_are_null;
	Datum id = heap_getattr(row, STORED_QUERY_ID, columns, &id_is_null);
	Datum hints = heap_getattr(row, STORED_HINTS, columns, &hints_are_null);
	HASHCTL options = {
	    .keysize = sizeof(int64), .entrysize = sizeof(Attachment), .hcxt = copy_context};

	if (id_is_null || hints_are_null)
		return;
	if (attachments == NULL)
		attachments =
		    hash_create("pg_cbo hints", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	int64 query_id = DatumGetInt64(id);
	char *copy = MemoryContextStrdup(copy_context, TextDatumGetCString(hints));

	((Attachment *) hash_search(attachments, &query_id, HASH_ENTER, NULL))->hints = copy;
}

/* SnapshotSelf sees the latest rows whatever the isolation level, and takes no predicate locks. */
static void
copy_table(Relation table)
{
	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, SnapshotSelf, 0, NULL);
	HeapTuple row;

	while ((row = systable_getnext(scan)) != NULL)
		copy_row(row, RelationGetDescr(table));
	systable_endscan(scan);
}

static pg_noinline void
refresh_copy(void)
{
	uint64 seen = invalidations;

	if (copy_context == NULL)
		copy_context =
		    AllocSetContextCreate(TopMemoryContext, "pg_cbo hints", ALLOCSET_SMALL_SIZES);
	attachments = NULL;
	MemoryContextReset(copy_context);
	hints_table = get_relname_relid("stored_hints", get_rel_namespace(stats_store_oid()));

	Relation table = OidIsValid(hints_table) ? try_table_open(hints_table, AccessShareLock) : NULL;

	if (table == NULL)
		return;
	copy_table(table);
	table_close(table, AccessShareLock);
	is_current = seen == invalidations;
}

/* A long text is read from the TOAST table, which takes a snapshot. */
static bool
has_attachments(void)
{
	if (unlikely(!is_current) && stats_available() && ActiveSnapshotSet())
		refresh_copy();
	return attachments != NULL;
}

const char *
attached_hints_for(const Query *query)
{
	int64 query_id = (int64) query->queryId;

	if (!has_attachments() || query->querySource != QSRC_ORIGINAL)
		return NULL;

	const Attachment *attachment = hash_search(attachments, &query_id, HASH_FIND, NULL);

	return attachment != NULL ? pstrdup(attachment->hints) : NULL;
}

/* Under compute_query_id = auto, a session starts to compute ids once there are hints to find. */
static void
on_post_parse_analyze(ParseState *state, Query *query, JumbleState *jumble)
{
	if (query->queryId == 0 && query->utilityStmt == NULL && cbo_enable &&
	    compute_query_id == COMPUTE_QUERY_ID_AUTO && has_attachments())
	{
		EnableQueryId();
		jumble = compat_jumble_query(query, state->p_sourcetext);
	}
	if (next_post_parse_analyze != NULL)
		next_post_parse_analyze(state, query, jumble);
}

void
attached_hints_init(void)
{
	CacheRegisterRelcacheCallback(invalidate_copy, (Datum) 0);
	next_post_parse_analyze = post_parse_analyze_hook;
	post_parse_analyze_hook = on_post_parse_analyze;
}

Datum
cbo_announce_hints(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
		        errmsg("cbo.announce_hints() can be called only as a trigger"));
	CacheInvalidateRelcache(((TriggerData *) fcinfo->context)->tg_relation);
	return PointerGetDatum(NULL);
}

static void
require_sound(const SqlText *hints, const ParsedHint *hint)
{
	const char *flaw = hint->kind == HINT_OF_PG_HINT_PLAN
	                       ? "it is a hint for pg_hint_plan, which has a table of its own"
	                       : hint->flaw;

	if (flaw != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("hint \"%.*s\" cannot be attached: %s",
		               (int) (hint->text.end - hint->text.start), hints->text + hint->text.start,
		               flaw),
		        errhint("pg_cbo's hints are " HINT_KEYWORDS "."));
}

/* Raises an error for hints that no query could use. */
Datum
cbo_check_hints(PG_FUNCTION_ARGS)
{
	const char *written = PG_ARGISNULL(1) ? "" : text_to_cstring(PG_GETARG_TEXT_PP(1));
	SqlText hints = {written, strlen(written), false};
	ParsedHint *hint = palloc(sizeof(ParsedHint));
	size_t at = 0;

	if (PG_ARGISNULL(0) || PG_GETARG_INT64(0) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("query id must not be null or 0"),
		        errhint("Get it from cbo.query_id(), pg_stat_statements or pg_stat_activity."));
	if (hints.length > HINTS_MAX_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
		        errmsg("hints must not be longer than %d bytes", HINTS_MAX_BYTES));
	while (hint_parse_next(&hints, &at, hint))
		require_sound(&hints, hint);
	if (at == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("there are no hints to attach"),
		        errhint("Write them without the marks of a comment, as in 'MAPJOIN(t)'."));
	if (compute_query_id == COMPUTE_QUERY_ID_OFF)
		ereport(WARNING, errmsg("attached hints have no effect while compute_query_id is off"),
		        errhint("Set compute_query_id to auto or on."));
	PG_RETURN_VOID();
}

static Query *
analyze_text(const char *text)
{
	List *statements = pg_parse_query(text);
	Oid *types = NULL;
	int ntypes = 0;
	Query *query = list_length(statements) == 1
	                   ? parse_analyze_varparams(linitial(statements), text, &types, &ntypes, NULL)
	                   : NULL;

	if (query == NULL || query->utilityStmt != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("query must be one SELECT, INSERT, UPDATE, DELETE or MERGE"));
	return query;
}

Datum
cbo_query_id(PG_FUNCTION_ARGS)
{
	char *sql = text_to_cstring(PG_GETARG_TEXT_PP(0));
	ErrorContextCallback callback = {error_context_stack, point_into_text, sql};
	int level = NewGUCNestLevel();

	/* Only a superuser could set it, but it changes nothing here except the result. */
	set_config_option("compute_query_id", "on", PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
	                  false);
	error_context_stack = &callback;

	Query *query = analyze_text(sql);

	error_context_stack = callback.previous;
	AtEOXact_GUC(true, level);
	PG_RETURN_INT64((int64) query->queryId);
}
