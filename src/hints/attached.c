/*
 * Hints that an administrator has attached to query ids.
 *
 * Each backend keeps a copy of them. Attaching and detaching invalidate the relcache entry of the
 * view cbo.attached_hints, which reaches every session at commit, and standbys too; they then drop
 * the copy and their cached plans. A restore only creates functions, so any change to a function
 * drops the copy too, but no plan.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "parser/analyze.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "hints/attached.h"
#include "hints/parser.h"
#include "hints/stored.h"
#include "settings.h"
#include "stats/stats.h"
#include "stats/store.h"
#include "trees/statements.h"

#define SIGNAL_NAME "attached_hints"

PG_FUNCTION_INFO_V1(cbo_attach_hints);
PG_FUNCTION_INFO_V1(cbo_detach_hints);
PG_FUNCTION_INFO_V1(cbo_attached_hints);
PG_FUNCTION_INFO_V1(cbo_query_id);

typedef struct Attachment
{
	int64 query_id;
	char *hints;
} Attachment;

static post_parse_analyze_hook_type next_post_parse_analyze;
static MemoryContext copy_context;
static HTAB *attachments; /* NULL if there are none */
static Oid signal_relation = InvalidOid;
static bool is_current;
static uint64 invalidations;

static void
invalidate_copy(Datum arg, int cache, uint32 hash)
{
	is_current = false;
	invalidations++;
}

static void
on_relation_change(Datum arg, Oid relid)
{
	if (OidIsValid(relid) && relid != signal_relation)
		return;
	invalidate_copy(arg, 0, 0);
	if (OidIsValid(relid))
		ResetPlanCache();
}

static void
copy_hints(const StoredHints *stored, void *unused)
{
	HASHCTL options = {
	    .keysize = sizeof(int64), .entrysize = sizeof(Attachment), .hcxt = copy_context};

	if (attachments == NULL)
		attachments =
		    hash_create("pg_cbo hints", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	char *copy = MemoryContextStrdup(copy_context, stored->fields[STORED_HINTS]);

	((Attachment *) hash_search(attachments, &stored->query_id, HASH_ENTER, NULL))->hints = copy;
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
	signal_relation = stats_store_neighbor(SIGNAL_NAME);
	stored_hints_scan(copy_hints, NULL);
	is_current = seen == invalidations;
}

static bool
has_attachments(void)
{
	if (unlikely(!is_current) && stats_available())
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
	CacheRegisterRelcacheCallback(on_relation_change, (Datum) 0);
	CacheRegisterSyscacheCallback(PROCNAMEARGSNSP, invalidate_copy, (Datum) 0);
	next_post_parse_analyze = post_parse_analyze_hook;
	post_parse_analyze_hook = on_post_parse_analyze;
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
static void
check_hints(const char *written)
{
	SqlText hints = {written, strlen(written), false};
	ParsedHint *hint = palloc(sizeof(ParsedHint));
	size_t at = 0;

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
}

/* Changes take turns. Returns the relation that announces them. */
static Oid
begin_change(const char *command)
{
	Oid signal = stats_store_neighbor(SIGNAL_NAME);

	PreventCommandDuringRecovery(command);
	PreventCommandIfReadOnly(command);
	PreventCommandIfParallelMode(command);
	LockRelationOid(signal, ShareUpdateExclusiveLock);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(signal)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
		        errmsg("view \"cbo.%s\" does not exist", SIGNAL_NAME));
	return signal;
}

/* The command counter advances, and delivers invalidations, only if the command wrote. */
static void
announce_change(Oid signal)
{
	(void) GetCurrentCommandId(true);
	CacheInvalidateRelcacheByRelid(signal);
	CommandCounterIncrement();
}

Datum
cbo_attach_hints(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_GETARG_INT64(0) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("query id must not be null or 0"),
		        errhint("Get it from cbo.query_id(), pg_stat_statements or pg_stat_activity."));

	StoredHints stored = {
	    PG_GETARG_INT64(0),
	    {[STORED_HINTS] = PG_ARGISNULL(1) ? "" : text_to_cstring(PG_GETARG_TEXT_PP(1)),
	     [STORED_NOTE] = PG_ARGISNULL(2) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(2)),
	     [STORED_BY] = GetUserNameFromId(GetSessionUserId(), false),
	     [STORED_AT] = DatumGetCString(DirectFunctionCall1(
	         timestamptz_out, TimestampTzGetDatum(GetCurrentTransactionStartTimestamp())))}};

	check_hints(stored.fields[STORED_HINTS]);

	Oid signal = begin_change("cbo.attach_hints()");

	stored_hints_remove(stored.query_id);
	stored_hints_add(&stored);
	announce_change(signal);
	PG_RETURN_VOID();
}

Datum
cbo_detach_hints(PG_FUNCTION_ARGS)
{
	Oid signal = begin_change("cbo.detach_hints()");
	bool found = !PG_ARGISNULL(0) && stored_hints_remove(PG_GETARG_INT64(0));

	if (found)
		announce_change(signal);
	PG_RETURN_BOOL(found);
}

static void
return_hints(const StoredHints *stored, void *state)
{
	const ReturnSetInfo *result = state;
	char *columns[1 + STORED_FIELDS] = {psprintf(INT64_FORMAT, stored->query_id)};

	for (int i = 0; i < STORED_FIELDS; i++)
		columns[1 + i] = (char *) stored->fields[i];
	tuplestore_puttuple(
	    result->setResult,
	    BuildTupleFromCStrings(TupleDescGetAttInMetadata(result->setDesc), columns));
}

Datum
cbo_attached_hints(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, MAT_SRF_BLESS);
	stored_hints_scan(return_hints, fcinfo->resultinfo);
	return 0;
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
