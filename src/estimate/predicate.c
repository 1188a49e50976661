/*
 * A condition of the query, prepared to run on sampled values.
 *
 * The query itself might never apply a condition to a given row, so running it here must leave no
 * trace: only functions without side effects run, and their errors and notices are swallowed.
 */
#include "postgres.h"

#include <time.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"
#include "utils/syscache.h"

#include "estimate/predicate.h"
#include "estimate/qual_cost.h"
#include "estimate/table.h"
#include "estimate/units.h"
#include "settings.h"

/* Built-in functions all claim the cost of one operator; those that can fail take several. */
#define FALLIBLE_COST_FACTOR 8.0

/*
 * A function may cost far more than it declares: a password hash claims one operator and takes a
 * tenth of a second. A run ends once it has taken this many nanoseconds of processor time, plus
 * this many times what was declared.
 */
#define OVERRUN_TIME 10e6
#define OVERRUN_FACTOR 100.0

/* Of the innermost run_trapping_errors(). */
typedef struct RunTime
{
	clock_t started;
	double declared;
} RunTime;

static RunTime run_time;

/* The statement in which a run last overran. Its partitions and later rounds do not try again. */
static TimestampTz overrun_statement;

static bool
is_builtin(Oid oid)
{
	return oid < FirstNormalObjectId;
}

/* Text and JSON conversions reach a user's casts and domain checks, which may be volatile. */
static bool
has_user_type(Node *node, void *unused)
{
	if (node == NULL)
		return false;

	Oid type = IsA(node, List) || IsA(node, CaseWhen) ? InvalidOid : exprType(node);

	/* A record may have fields of any type. */
	if (!is_builtin(type) || type == RECORDOID || type == RECORDARRAYOID)
		return true;
	return expression_tree_walker(node, has_user_type, NULL);
}

static bool
is_unsafe_function(Oid function, void *call)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);

	Form_pg_proc proc = (Form_pg_proc) GETSTRUCT(tuple);
	char volatility = proc->provolatile;
	bool is_compiled = proc->prolang == INTERNALlanguageId || proc->prolang == ClanguageId;

	/* Stable built-ins that run queries or assign a transaction id are not parallel safe. */
	bool is_self_contained = proc->proparallel == PROPARALLEL_SAFE;

	/* It takes a type by name, and runs that type's domain checks. */
	if (strcmp(NameStr(proc->proname), "pg_input_is_valid") == 0)
		is_self_contained = false;

	ReleaseSysCache(tuple);
	if (volatility == PROVOLATILE_VOLATILE)
		return true;
	if (!is_builtin(function))
		return !(is_compiled && volatility == PROVOLATILE_IMMUTABLE) && !cbo_sample_user_functions;
	if (volatility == PROVOLATILE_IMMUTABLE)
		return false;
	return !is_self_contained || has_user_type(call, NULL);
}

static bool
is_unsafe(Node *node, Predicate *predicate)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
		{
			Var *var = (Var *) node;
			RelOptInfo *rel = predicate->root->simple_rel_array[var->varno];

			if (rel == NULL || !table_column_is_readable(predicate->root, rel, var->varattno))
				return true;
			predicate->vars = list_append_unique(predicate->vars, var);
			return false;
		}
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CoerceViaIO:
		case T_Const:
		case T_DistinctExpr:
		case T_FieldSelect:
		case T_FuncExpr:
		case T_List:
		case T_MinMaxExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_RelabelType:
		case T_RowCompareExpr:
		case T_SQLValueFunction:
		case T_ScalarArrayOpExpr:
		case T_SubscriptingRef:
			return check_functions_in_node(node, is_unsafe_function, node) ||
			       expression_tree_walker(node, is_unsafe, predicate);
		default:
			return true;
	}
}

static bool
is_column_or_constant(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) || IsA(node, Const);
}

/* A leakproof function raises no error that depends on its arguments; "^@" may on its collation. */
static bool
is_leakproof_comparison(Oid function, Oid collation, List *args)
{
	return list_length(args) == 2 && is_column_or_constant(linitial(args)) &&
	       is_column_or_constant(lsecond(args)) && get_func_leakproof(function) &&
	       (function != F_STARTS_WITH || !OidIsValid(collation) ||
	        get_collation_isdeterministic(collation)) &&
	       (OidIsValid(collation) || !type_is_collatable(exprType(linitial(args))));
}

static bool
cannot_fail(Node *clause)
{
	if (IsA(clause, OpExpr))
	{
		OpExpr *call = (OpExpr *) clause;

		return is_leakproof_comparison(call->opfuncid, call->inputcollid, call->args);
	}
	if (IsA(clause, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *call = (ScalarArrayOpExpr *) clause;

		return is_leakproof_comparison(call->opfuncid, call->inputcollid, call->args);
	}
	if (IsA(clause, NullTest))
		return is_column_or_constant((Node *) ((NullTest *) clause)->arg);
	return is_column_or_constant(clause);
}

Predicate *
predicate_create(PlannerInfo *root, RestrictInfo *source)
{
	Predicate *predicate = palloc0(sizeof(Predicate));

	predicate->root = root;
	predicate->source = source;
	if (is_unsafe((Node *) source->clause, predicate) || predicate->vars == NIL)
		return NULL;
	predicate->can_fail = !cannot_fail((Node *) source->clause);

	/* Trapping an error takes a subtransaction, which parallel mode forbids. */
	if (predicate->can_fail && IsInParallelMode())
		return NULL;
	if (predicate->can_fail && overrun_statement == GetCurrentStatementStartTimestamp())
		return NULL;
	predicate->cost = Max(qual_row_cost(root, list_make1(source)), NANOSECONDS_PER_OPERATOR) *
	                  (predicate->can_fail ? FALLIBLE_COST_FACTOR : 1);
	return predicate;
}

static Node *
number_arguments(Node *node, List *vars)
{
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, number_arguments, vars);
	foreach (cell, vars)
	{
		Var *var = lfirst(cell);

		if (equal(var, node))
			return (Node *) makeVar(1, (AttrNumber) (foreach_current_index(cell) + 1), var->vartype,
			                        var->vartypmod, var->varcollid, 0);
	}
	elog(ERROR, "column of a sampled condition was not collected");
}

void
predicate_start(Predicate *predicate)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(predicate->vars));
	Node *clause = (Node *) predicate->source->clause;
	ListCell *cell;

	foreach (cell, predicate->vars)
		TupleDescInitEntry(desc, (AttrNumber) (foreach_current_index(cell) + 1), NULL,
		                   exprType(lfirst(cell)), exprTypmod(lfirst(cell)), 0);

	TupleTableSlot *slot = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));

	/* Computes the likes of now() - interval '1 day' once. */
	if (predicate->can_fail)
		clause = estimate_expression_value(predicate->root, clause);
	clause = number_arguments(clause, predicate->vars);
	fix_opfuncids(clause);
	predicate->values = slot->tts_values;
	predicate->nulls = slot->tts_isnull;
	predicate->context = CreateStandaloneExprContext();
	predicate->context->ecxt_scantuple = slot;
	predicate->state = ExecInitQual(list_make1(clause), NULL);
}

static void
check_for_overrun(void)
{
	double taken = (double) (clock() - run_time.started) * 1e9 / CLOCKS_PER_SEC;

	if (taken <= OVERRUN_TIME + Min(OVERRUN_FACTOR * run_time.declared, cbo_planning_budget * 1e6))
		return;
	overrun_statement = GetCurrentStatementStartTimestamp();
	elog(ERROR, "a condition is too slow to run on a sample");
}

bool
predicate_holds(Predicate *predicate)
{
	CHECK_FOR_INTERRUPTS();
	if (!predicate->can_fail)
		return ExecQualAndReset(predicate->state, predicate->context);

	/* A first call may load a library or compile a pattern, and is not counted. */
	bool is_first = predicate->calls++ == 0;
	clock_t before = is_first ? clock() : 0;
	bool holds = ExecQualAndReset(predicate->state, predicate->context);

	run_time.declared += predicate->cost;
	if (is_first)
		run_time.started += clock() - before;
	else if ((predicate->calls & (predicate->calls - 1)) == 0) /* The clock is slow to read. */
		check_for_overrun();
	return holds;
}

/* Cancels, timeouts, recovery conflicts and deadlocks are addressed to the statement. */
static bool
must_propagate(int sqlstate)
{
	int category = ERRCODE_TO_CATEGORY(sqlstate);

	return category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK ||
	       sqlstate == ERRCODE_LOCK_NOT_AVAILABLE;
}

bool
run_trapping_errors(void (*work)(void *), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	RunTime enclosing = run_time;
	int client_level = client_min_messages;
	ErrorData *volatile error = NULL;

	/* Two, as a server with assertions cannot roll back into a COMMIT that is firing triggers. */
	BeginInternalSubTransaction(NULL);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	run_time = (RunTime){.started = clock()};
	client_min_messages = ERROR;
	PG_TRY();
	{
		work(arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	/* Also on success: a function that lied about its volatility keeps none of its writes. */
	RollbackAndReleaseCurrentSubTransaction();
	ReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	run_time = enclosing;
	client_min_messages = client_level;
	if (error != NULL && must_propagate(error->sqlerrcode))
		ReThrowError(error);
	return error == NULL;
}
