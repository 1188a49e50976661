/*
 * The tables are witnessed with the very snapshot that the view's query runs with, so a writer that
 * is open meanwhile is in neither. They are witnessed before it and after it, because a partition
 * can be attached, a function replaced, or an event trigger write, while it runs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/inval.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "matview/certify.h"
#include "matview/measure.h"
#include "matview/terms.h"
#include "matview/vacuum.h"
#include "settings.h"
#include "stats/access.h"
#include "stats/stats.h"
#include "stats/store.h"

typedef struct Certification
{
	Oid view;
	const Definition *definition;
	ViewCertificate *certificate; /* NULL once there is an obstacle */
	const char *obstacle;
} Certification;

typedef struct UtilityCall
{
	PlannedStmt *planned;
	const char *text;
	bool is_read_only;
	ProcessUtilityContext context;
	ParamListInfo params;
	QueryEnvironment *environment;
	DestReceiver *destination;
	QueryCompletion *completion;
} UtilityCall;

static ProcessUtility_hook_type next_utility;
static bool is_running = false;

bool
certify_is_running(void)
{
	return is_running;
}

static void
give_up(Certification *work, const char *obstacle)
{
	if (work->obstacle == NULL)
		work->obstacle = obstacle;
	work->certificate = NULL;
}

const char *
certify_hidden_rows(Oid view, const Definition *definition)
{
	ListCell *cell;

	/* A plain view's tables are read with the rights of its owner. */
	foreach (cell, lappend_oid(list_copy(definition->views), view))
		for (int i = 0; i < definition->ntables; i++)
			if (check_enable_rls(definition->tables[i].relid, owner_of_relation(lfirst_oid(cell)),
			                     true) == RLS_ENABLED)
				return psprintf("row security hides rows of \"%s\" from its owner",
				                get_rel_name(definition->tables[i].relid));
	return strcmp(GetConfigOption("gin_fuzzy_search_limit", false, false), "0") != 0
	           ? "gin_fuzzy_search_limit lets its query skip rows"
	           : NULL;
}

static void
witness_leaves(Certification *work)
{
	const Definition *definition = work->definition;
	List *leaves = NIL;
	List *positions = NIL;
	ListCell *cell;

	for (int i = 0; i < definition->ntables; i++)
	{
		leaves = list_concat(leaves, view_table_leaves(&definition->tables[i], AccessShareLock));
		while (list_length(positions) < list_length(leaves))
			positions = lappend_int(positions, i);
	}
	work->certificate = view_certificate_create(list_length(leaves));
	foreach (cell, leaves)
	{
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);
		int i = foreach_current_index(cell);
		int position = list_nth_int(positions, i);

		if (!witness_is_possible(table) || table->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
			give_up(work, psprintf("it reads \"%s\", which is not an ordinary table",
			                       RelationGetRelationName(table)));
		else if (work->certificate != NULL)
			work->certificate->leaves[i] = (CertifiedLeaf){
			    lfirst_oid(cell), position, view_leaf_layout(&definition->tables[position], table),
			    witness_take(table, GetActiveSnapshot())};
		table_close(table, NoLock);
	}
}

const Definition *
certify_wait_for_definition(Oid relid)
{
	Relation view = table_open(relid, NoLock);
	const Definition *definition;

	while (OidIsValid((definition = definition_of(view))->locked))
		LockRelationOid(definition->locked, AccessShareLock);
	table_close(view, NoLock);
	return definition;
}

/* All that the view's query depends on, as of now and for the active snapshot. */
static Certification
witness_inputs(Oid view)
{
	Certification work = {.view = view, .definition = certify_wait_for_definition(view)};

	give_up(&work, terms_flaw(view, work.definition, 0));
	if (work.obstacle == NULL)
		give_up(&work, certify_hidden_rows(view, work.definition));
	if (work.obstacle != NULL)
		return work;
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
	witness_leaves(&work);
	PopActiveSnapshot();
	if (work.certificate == NULL)
		return work;
	AcceptInvalidationMessages();
	work.certificate->definition_hash = work.definition->hash;
	work.certificate->functions_hash = calls_hash_functions(&work.definition->calls);
	work.certificate->settings_hash = calls_hash_settings(&work.definition->calls);
	work.certificate->as_of = IsolationUsesXactSnapshot() ? GetCurrentTransactionStartTimestamp()
	                                                      : GetCurrentStatementStartTimestamp();
	return work;
}

static void
require_same_inputs(Certification *work)
{
	Certification again = witness_inputs(work->view);

	if (again.certificate != NULL)
		again.certificate->view = work->certificate->view;
	if (again.certificate == NULL ||
	    !view_certificates_are_equal(work->certificate, again.certificate))
		give_up(work, "its tables or functions changed while its query ran");
}

/* As REFRESH does, so that no code runs with the caller's rights. An error undoes it all. */
static void
measure_as_owner(Certification *work, bool compares)
{
	Oid caller;
	int context;

	GetUserIdAndSecContext(&caller, &context);
	SetUserIdAndSecContext(owner_of_relation(work->view), context | SECURITY_RESTRICTED_OPERATION);

	int nesting = NewGUCNestLevel();
	Relation view = table_open(work->view, NoLock);

	compat_restrict_search_path();
	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
	if (compares && !measure_view_is_current(view))
		give_up(work, "it does not hold what its query returns now");
	if (work->certificate != NULL)
		require_same_inputs(work);
	if (work->certificate != NULL && compares)
		work->certificate->view = witness_take(view, GetActiveSnapshot());
	if (work->certificate != NULL)
		measure_joins(work->definition, work->certificate);
	PopActiveSnapshot();
	table_close(view, NoLock);
	AtEOXact_GUC(false, nesting);
	SetUserIdAndSecContext(caller, context);
}

static pg_noinline void
without_rewriting(void (*action)(Certification *work, UtilityCall *call), Certification *work,
                  UtilityCall *call)
{
	bool was_running = is_running;

	is_running = true;
	PG_TRY();
	{
		action(work, call);
	}
	PG_FINALLY();
	{
		is_running = was_running;
	}
	PG_END_TRY();
}

static void
compare_and_certify(Certification *work, UtilityCall *unused)
{
	*work = witness_inputs(work->view);
	if (work->certificate != NULL)
		measure_as_owner(work, true);
	if (work->certificate != NULL)
		view_store_write(work->view, work->definition, work->certificate);
}

const char *
certify_by_comparing(Oid view)
{
	Certification work = {.view = view};

	without_rewriting(compare_and_certify, &work, NULL);
	return work.obstacle;
}

/* ---- REFRESH ---- */

static void
run_utility(const UtilityCall *call)
{
	next_utility(call->planned, call->text, call->is_read_only, call->context, call->params,
	             call->environment, call->destination, call->completion);
}

/* Every REFRESH writes a new version of the view's row in pg_class. */
static ItemPointerData
place_in_catalog(Oid view, bool *is_own)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(view));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", view);
	*is_own = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(tuple->t_data));
	return tuple->t_self;
}

/* CONCURRENTLY keeps just one of several identical rows that have a null. */
static void
witness_refreshed_view(Certification *work, uint64 rows)
{
	Relation view = table_open(work->view, NoLock);

	PushActiveSnapshot(GetTransactionSnapshot());
	work->certificate->view = witness_take(view, GetActiveSnapshot());
	PopActiveSnapshot();
	table_close(view, NoLock);
	if ((uint64) work->certificate->view.rows != rows)
		give_up(work, "it does not hold what its query returned");
}

static void
refresh_and_certify(Certification *work, UtilityCall *call)
{
	bool skips_data = ((const RefreshMatViewStmt *) call->planned->utilityStmt)->skipData;
	bool is_own;
	ItemPointerData before = place_in_catalog(work->view, &is_own);

	if (skips_data)
		work->definition = certify_wait_for_definition(work->view);
	else
		*work = witness_inputs(work->view);
	run_utility(call);
	CommandCounterIncrement();

	ItemPointerData after = place_in_catalog(work->view, &is_own);

	/* The name may have come to mean another view. */
	if (!is_own || ItemPointerEquals(&before, &after))
		return;
	if (work->certificate != NULL)
		witness_refreshed_view(work, call->completion->nprocessed);
	if (work->certificate != NULL)
		measure_as_owner(work, false);
	view_store_write(work->view, work->definition, work->certificate);
	if (work->obstacle != NULL)
		ereport(WARNING,
		        errmsg("queries will not be rewritten onto \"%s\"", get_rel_name(work->view)),
		        errdetail("The reason is that %s.", work->obstacle));
}

static void
run_refresh(Certification *unused, UtilityCall *call)
{
	run_utility(call);
}

static void
process_refresh(UtilityCall call)
{
	const RefreshMatViewStmt *refresh = (RefreshMatViewStmt *) call.planned->utilityStmt;
	Certification work = {.view = RangeVarGetRelid(refresh->relation, NoLock, true)};
	QueryCompletion completion;

	/* That would change nothing, and its lock would hold up all planning until the commit. */
	if (work.view == stats_store_oid())
		return;

	bool is_offered = OidIsValid(work.view) && !XactReadOnly && ActiveSnapshotSet() &&
	                  terms_read(work.view) != NOT_OFFERED && stats_may_maintain(work.view);

	if (is_offered)
		LockRelationOid(work.view, refresh->concurrent ? ExclusiveLock : AccessExclusiveLock);
	InitializeQueryCompletion(&completion);
	if (call.completion == NULL)
		call.completion = &completion;
	without_rewriting(is_offered && terms_read(work.view) != NOT_OFFERED ? refresh_and_certify
	                                                                     : run_refresh,
	                  &work, &call);
}

static void
on_utility(PlannedStmt *planned, const char *text, bool is_read_only, ProcessUtilityContext context,
           ParamListInfo params, QueryEnvironment *environment, DestReceiver *destination,
           QueryCompletion *completion)
{
	const Node *statement = planned->utilityStmt;
	UtilityCall call = {planned, text,        is_read_only, context,
	                    params,  environment, destination,  completion};

	if (IsA(statement, RefreshMatViewStmt) && stats_available())
		process_refresh(call);
	else if (IsA(statement, VacuumStmt) && ((const VacuumStmt *) statement)->is_vacuumcmd)
	{
		run_utility(&call);
		if (cbo_enable && cbo_materializedview_rewriting && stats_available())
			vacuum_recheck_views(((const VacuumStmt *) statement)->rels);
	}
	else
		run_utility(&call);
}

void
certify_init(void)
{
	next_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
}
