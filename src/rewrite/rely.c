/*
 * cbo.rely, and the moments at which even a sound foreign key does not hold.
 *
 * The owner's choice is a mark in the constraint's comment.
 *
 * A key is checked when a statement ends, so whatever runs inside a statement may see it broken.
 * Only a client's own statement is planned with it: a function's plans are cached, and may next run
 * inside a trigger. That leaves two ways for such a plan to meet a broken key, and each has a hook
 * below that discards the plan first.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_constraint.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "marks.h"
#include "rewrite/rely.h"
#include "statement/planning.h"
#include "statement/record.h"
#include "stats/access.h"

#define RELY_MARK "rely"

/* Plans depend on a made-up function of this hash. Should a real one share it, they are remade. */
#define DEPENDENCY_HASH 0x72656c79

PG_FUNCTION_INFO_V1(cbo_rely);

static ProcessUtility_hook_type next_utility;
static ExecutorStart_hook_type next_executor_start;
static bool has_relying_plans = false;

static FormData_pg_constraint
read_constraint(Oid oid)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(oid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for constraint %u", oid);

	FormData_pg_constraint constraint = *(Form_pg_constraint) GETSTRUCT(tuple);

	ReleaseSysCache(tuple);
	return constraint;
}

/* Completes "constraint X ...", or is NULL. A key that is NOT ENFORCED is never valid. */
static const char *
flaw_of(const FormData_pg_constraint *constraint)
{
	if (constraint->condeferrable)
		return "is deferrable";
	return constraint->convalidated ? NULL : "is not validated";
}

static bool
is_marked(Oid constraint, Snapshot snapshot)
{
	return mark_read(ConstraintRelationId, constraint, RELY_MARK, snapshot) != NULL;
}

/*
 * A partition inherits its parent's key. The server also derives a constraint for each partition
 * of the referenced table, and that one does not say that every row has a partner there.
 */
static bool
is_vouched_for(const ForeignKeyCacheInfo *key)
{
	FormData_pg_constraint constraint = read_constraint(key->conoid);

	while (flaw_of(&constraint) == NULL && OidIsValid(constraint.conparentid))
		constraint = read_constraint(constraint.conparentid);
	if (flaw_of(&constraint) != NULL || constraint.confrelid != key->confrelid ||
	    !is_marked(constraint.oid, NULL))
		return false;

	/* A snapshot from before the choice may show rows from before the constraint. */
	return !IsolationUsesXactSnapshot() ||
	       (ActiveSnapshotSet() && is_marked(constraint.oid, GetActiveSnapshot()));
}

/* SPI, SQL functions and COPY each leave an error context while they run. So does a Bind. */
static bool
is_inside_a_statement(void)
{
	for (const ErrorContextCallback *context = error_context_stack; context != NULL;
	     context = context->previous)
		if (context->callback != ParamsErrorCallback)
			return true;
	return false;
}

/*
 * Under a snapshot that lasts, a transaction can delete a row whose dependents others have deleted
 * meanwhile, and go on seeing those.
 */
static bool
may_see_own_orphans(void)
{
	return IsolationUsesXactSnapshot() && TransactionIdIsValid(GetTopTransactionIdIfAny());
}

bool
rely_allows(const QueryLevel *level, const ForeignKeyCacheInfo *key)
{
	while (level->parent != NULL)
		level = level->parent;

	const Query *statement = level->query;

	if (statement->commandType != CMD_SELECT || statement->hasModifyingCTE ||
	    statement->rowMarks != NIL || may_see_own_orphans() || IsInParallelMode())
		return false;

	/* cbo.explain is a function, but shows the plan that a client would get. */
	if (current_planning()->outer != NULL || (is_inside_a_statement() && !record_is_active()))
		return false;
	return is_vouched_for(key) && !AfterTriggerPendingOnRel(key->conrelid) &&
	       !AfterTriggerPendingOnRel(key->confrelid);
}

void
rely_note_use(QueryLevel *level)
{
	PlanInvalItem *item = makeNode(PlanInvalItem);

	item->cacheId = PROCOID;
	item->hashValue = DEPENDENCY_HASH;
	has_relying_plans = true;
	rewrite_depend_on_item(level, item);
}

static void
discard_relying_plans(void)
{
	if (has_relying_plans)
		CallSyscacheCallbacks(PROCOID, DEPENDENCY_HASH);
	has_relying_plans = false;
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	if (IsolationUsesXactSnapshot() &&
	    (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE))
		discard_relying_plans();
	(next_executor_start != NULL ? next_executor_start : standard_ExecutorStart)(query, flags);
}

static void
on_utility(PlannedStmt *planned, const char *text, bool is_read_only, ProcessUtilityContext context,
           ParamListInfo params, QueryEnvironment *environment, DestReceiver *destination,
           QueryCompletion *completion)
{
	const Node *statement = planned->utilityStmt;

	/* Through these, a function can run a statement that the client has prepared. */
	if (context != PROCESS_UTILITY_TOPLEVEL &&
	    (IsA(statement, ExecuteStmt) || IsA(statement, ExplainStmt) ||
	     IsA(statement, CreateTableAsStmt)))
		discard_relying_plans();
	(next_utility != NULL ? next_utility : standard_ProcessUtility)(
	    planned, text, is_read_only, context, params, environment, destination, completion);
}

void
rely_init(void)
{
	next_utility = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
}

static void
require_reliable(const FormData_pg_constraint *constraint, bool relies)
{
	const char *name = NameStr(constraint->conname);

	if (constraint->contype != CONSTRAINT_FOREIGN)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		        errmsg("constraint \"%s\" is not a foreign key", name),
		        errhint("Primary keys and unique constraints are relied on without being asked."));
	if (OidIsValid(constraint->conparentid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
		        errmsg("constraint \"%s\" is derived from another", name),
		        errhint("Name the constraint that was declared, on the table that it was declared "
		                "on."));
	if (relies && flaw_of(constraint) != NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		        errmsg("constraint \"%s\" %s", name, flaw_of(constraint)),
		        errhint("Only a key that is enforced, validated and not deferrable can be relied "
		                "on."));
}

Datum
cbo_rely(PG_FUNCTION_ARGS)
{
	static const char *const argument_names[] = {"rel", "constraint_name", "relied"};

	PreventCommandDuringRecovery("cbo.rely()");
	PreventCommandIfReadOnly("cbo.rely()");
	PreventCommandIfParallelMode("cbo.rely()");
	for (int i = 0; i < (int) lengthof(argument_names); i++)
		if (PG_ARGISNULL(i))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			        errmsg("argument \"%s\" must not be null", argument_names[i]));

	Oid relid = PG_GETARG_OID(0);

	stats_require_table(relid);
	if (!compat_owns_table(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
	LockRelationOid(relid, ShareUpdateExclusiveLock);

	FormData_pg_constraint constraint = read_constraint(
	    get_relation_constraint_oid(relid, text_to_cstring(PG_GETARG_TEXT_PP(1)), false));

	require_reliable(&constraint, PG_GETARG_BOOL(2));
	mark_write(ConstraintRelationId, constraint.oid, RELY_MARK, PG_GETARG_BOOL(2) ? "" : NULL);
	PG_RETURN_VOID();
}
