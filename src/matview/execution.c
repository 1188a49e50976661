/*
 * The server sees only the plan over the tables, and locks, invalidates and copies that. The plan
 * over views travels in a last, empty entry of its range table, and takes its place as execution
 * starts, once the views are locked and found fresh. A cached plan thus never waits for a REFRESH.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "matview/execution.h"
#include "matview/freshness.h"
#include "matview/locks.h"
#include "matview/usage.h"

/* The members of the entry's values_lists. The last three are lists with a member for each view. */
enum Cargo
{
	CARGO_PLAN,
	CARGO_FALLBACK_COST,
	CARGO_VIEWS,
	CARGO_GENERATIONS,
	CARGO_TABLES
};

static ExecutorStart_hook_type next_executor_start;

static List *
cargo_of(const PlannedStmt *plan)
{
	const RangeTblEntry *last = plan->rtable != NIL ? llast(plan->rtable) : NULL;

	return last != NULL && last->rtekind == RTE_RESULT ? last->values_lists : NIL;
}

PlannedStmt *
matview_carried_plan(const PlannedStmt *plan)
{
	List *cargo = cargo_of(plan);

	return cargo != NIL ? list_nth_node(PlannedStmt, cargo, CARGO_PLAN) : NULL;
}

/* Plans depend on a made-up function of this hash. Should a real one share it, they are remade. */
static uint32
dependency_hash(Oid view)
{
	return murmurhash32(view);
}

static RangeTblEntry *
add_entry(PlannedStmt *plan, RTEKind kind)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = kind;
	rte->eref = makeAlias("*VIEWS*", NIL);
	plan->rtable = lappend(plan->rtable, rte);
	return rte;
}

/* The plan over views may read a partition that the other has pruned. */
static void
share_locks(PlannedStmt *fallback, const PlannedStmt *over_views, const List *views)
{
	ListCell *cell;

	foreach (cell, over_views->rtable)
	{
		const RangeTblEntry *read = lfirst(cell);

		if (read->rtekind != RTE_RELATION || list_member_oid(views, read->relid))
			continue;

		RangeTblEntry *locked = add_entry(fallback, RTE_RELATION);

		locked->relid = read->relid;
		locked->relkind = read->relkind;
		locked->rellockmode = read->rellockmode;
	}
}

void
execution_attach(PlannedStmt *fallback, PlannedStmt *over_views, const List *uses)
{
	List *views = NIL;
	List *generations = NIL;
	List *tables = NIL;
	const ListCell *cell;

	foreach (cell, uses)
	{
		const ViewUse *use = lfirst(cell);
		PlanInvalItem *item = makeNode(PlanInvalItem);

		views = lappend_oid(views, use->offer->view);
		generations = lappend_int(generations, use->offer->generation);
		tables = lappend_int(tables, (int) use->tables);
		item->cacheId = PROCOID;
		item->hashValue = dependency_hash(use->offer->view);
		fallback->invalItems = lappend(fallback->invalItems, item);
	}

	/* The fallback's checks stand for these. Planning has read statistics as the caller. */
	foreach (cell, compat_permission_checks(over_views))
		if (list_member_oid(views, ((CompatPermissionCheck *) lfirst(cell))->relid))
			((CompatPermissionCheck *) lfirst(cell))->checkAsUser = BOOTSTRAP_SUPERUSERID;
	over_views->queryId = fallback->queryId;
	fallback->relationOids =
	    list_concat_unique_oid(fallback->relationOids, over_views->relationOids);
	fallback->invalItems = list_concat(fallback->invalItems, over_views->invalItems);
	fallback->dependsOnRole |= over_views->dependsOnRole;
	fallback->transientPlan |= over_views->transientPlan;
	share_locks(fallback, over_views, views);
	add_entry(fallback, RTE_RESULT)->values_lists =
	    list_make5(over_views, makeFloat(psprintf("%.17g", fallback->planTree->total_cost)), views,
	               generations, tables);

	/* By this the plan cache compares a generic plan with custom ones. */
	fallback->planTree->total_cost = over_views->planTree->total_cost;
}

static Cost
fallback_cost(const List *cargo)
{
	return floatVal(list_nth(cargo, CARGO_FALLBACK_COST));
}

/* The first view that cannot be used, or InvalidOid. */
static Oid
find_unusable_view(const List *cargo)
{
	ListCell *view;
	ListCell *generation;
	ListCell *tables;

	forthree(view, list_nth(cargo, CARGO_VIEWS), generation, list_nth(cargo, CARGO_GENERATIONS),
	         tables, list_nth(cargo, CARGO_TABLES))
	{
		Offer *offer = offer_of(lfirst_oid(view));
		double alternative = freshness_time_worth(fallback_cost(cargo));

		if (offer == NULL || offer->generation != lfirst_int(generation) ||
		    freshness_check(offer, (TableSet) lfirst_int(tables), alternative, true).obstacle !=
		        NULL)
			return lfirst_oid(view);
	}
	return InvalidOid;
}

static PlannedStmt *
with_true_cost(const PlannedStmt *fallback)
{
	PlannedStmt *plan = makeNode(PlannedStmt);

	*plan = *fallback;
	plan->planTree = copyObjectImpl(fallback->planTree);
	plan->planTree->total_cost = fallback_cost(cargo_of(fallback));
	return plan;
}

static PlannedStmt *
choose_plan(const QueryDesc *query, int flags)
{
	PlannedStmt *fallback = query->plannedstmt;
	PlannedStmt *over_views = matview_carried_plan(fallback);
	List *cargo = cargo_of(fallback);
	bool is_run = (flags & EXEC_FLAG_EXPLAIN_ONLY) == 0;
	ListCell *cell;

	if (query->snapshot == InvalidSnapshot ||
	    ((flags & EXEC_FLAG_BACKWARD) && !ExecSupportsBackwardScan(over_views->planTree)))
		return with_true_cost(fallback);
	compat_check_permissions(fallback);
	PushActiveSnapshot(query->snapshot);

	ResourceOwner locks = lock_scope_begin();
	Oid unusable = find_unusable_view(cargo);

	lock_scope_end(locks, !OidIsValid(unusable));
	PopActiveSnapshot();
	if (OidIsValid(unusable))
	{
		/* The fallback was planned in haste, and another view may serve. */
		CallSyscacheCallbacks(PROCOID, dependency_hash(unusable));
		if (is_run)
			usage_count(unusable, false);
		return with_true_cost(fallback);
	}
	foreach (cell, is_run ? list_concat_unique_oid(NIL, list_nth(cargo, CARGO_VIEWS)) : NIL)
		usage_count(lfirst_oid(cell), true);
	return over_views;
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	/* A worker's part of the fallback has the same range table, but not its cargo. */
	if (cargo_of(query->plannedstmt) != NIL)
		query->plannedstmt = choose_plan(query, flags);
	next_executor_start(query, flags);
}

void
execution_init(void)
{
	next_executor_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
}
