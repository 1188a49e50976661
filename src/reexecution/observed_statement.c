/* What a plan must carry for its statement to be recognized, and planned again, while it runs. */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "estimate/observed_rows.h"
#include "reexecution/observed_copy.h"
#include "reexecution/observed_statement.h"
#include "sketch/mix.h"
#include "trees/key_lookup.h"
#include "trees/volatility.h"

#define CARRIER_NAME "pg_cbo statement"
#define CURSOR_OPTIONS (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL | CURSOR_OPT_HOLD)

static void
mix_in(Statement *statement, uint64 value)
{
	statement->facts.fingerprint = sketch_mix(statement->facts.fingerprint ^ value);
}

static void
note_table(Statement *statement, RangeTblEntry *rte)
{
	mix_in(statement, rte->rtekind);
	if (rte->rtekind == RTE_SUBQUERY || rte->rtekind == RTE_JOIN || compat_is_group_entry(rte))
		return;
	table_set_mark(rte, statement->facts.ntables++);
	if (rte->rtekind == RTE_CTE)
		mix_in(statement, hash_bytes((const uint8 *) rte->ctename, (int) strlen(rte->ctename)));
	if (rte->rtekind != RTE_RELATION)
		return;
	mix_in(statement, (uint64) rte->relid << 1 | rte->inh);
	statement->relations = list_append_unique_oid(statement->relations, rte->relid);
}

/* What tells nodes of one type apart, as far as it bears on how many rows there are. */
static uint64
detail_of(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return (uint64) ((const Var *) node)->varlevelsup << 48 |
			       (uint64) ((const Var *) node)->varno << 16 |
			       (uint16) ((const Var *) node)->varattno;
		case T_Const:
		{
			const Const *value = (const Const *) node;

			return value->constisnull
			           ? 0
			           : datum_image_hash(value->constvalue, value->constbyval, value->constlen);
		}
		case T_Param:
			return ((const Param *) node)->paramid;
		case T_OpExpr:
		case T_DistinctExpr:
			return ((const OpExpr *) node)->opno;
		case T_ScalarArrayOpExpr:
			return (uint64) ((const ScalarArrayOpExpr *) node)->opno << 1 |
			       ((const ScalarArrayOpExpr *) node)->useOr;
		case T_RowCompareExpr:
			return linitial_oid(((const RowCompareExpr *) node)->opnos);
		case T_FuncExpr:
			return ((const FuncExpr *) node)->funcid;
		case T_Aggref:
			return ((const Aggref *) node)->aggfnoid;
		case T_WindowFunc:
			return ((const WindowFunc *) node)->winfnoid;
		case T_BoolExpr:
			return (uint64) list_length(((const BoolExpr *) node)->args) << 8 |
			       ((const BoolExpr *) node)->boolop;
		case T_NullTest:
			return ((const NullTest *) node)->nulltesttype;
		case T_BooleanTest:
			return ((const BooleanTest *) node)->booltesttype;
		case T_MinMaxExpr:
			return ((const MinMaxExpr *) node)->op;
		case T_FieldSelect:
			return ((const FieldSelect *) node)->fieldnum;
		case T_SubLink:
			return ((const SubLink *) node)->subLinkType;
		case T_JoinExpr:
			return ((const JoinExpr *) node)->jointype;
		case T_SetOperationStmt:
			return (uint64) ((const SetOperationStmt *) node)->op << 1 |
			       ((const SetOperationStmt *) node)->all;
		case T_TargetEntry:
			return ((const TargetEntry *) node)->ressortgroupref;
		case T_Query:
			return (uint64) list_length(((const Query *) node)->groupClause) << 32 |
			       list_length(((const Query *) node)->distinctClause);
		default:
			return 0;
	}
}

static bool
reads_setting(const Node *node)
{
	return IsA(node, FuncExpr) &&
	       (((const FuncExpr *) node)->funcid == F_CURRENT_SETTING_TEXT ||
	        ((const FuncExpr *) node)->funcid == F_CURRENT_SETTING_TEXT_BOOL);
}

/* Returns true on finding that the statement writes or locks rows. */
static bool
describe_node(Node *node, Statement *statement)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		note_table(statement, (RangeTblEntry *) node);
		return false;
	}
	mix_in(statement, detail_of(node) * 1024 + nodeTag(node));
	if (IsA(node, Var) || IsA(node, Const))
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		statement->parameters =
		    list_append_unique_int(statement->parameters, ((Param *) node)->paramid);
	statement->facts.depends_on_session |= reads_setting(node);
	if (!IsA(node, Query))
		return expression_tree_walker(node, describe_node, statement);

	Query *query = (Query *) node;

	statement->facts.depends_on_session |= query->hasRowSecurity;
	return query->commandType != CMD_SELECT || query->rowMarks != NIL ||
	       query_tree_walker(query, describe_node, statement,
	                         QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
}

static bool
reads_one_table(const Query *query)
{
	if (query->hasSubLinks || query->cteList != NIL)
		return false;
	if (query->rtable == NIL)
		return true;
	return linitial_node(RangeTblEntry, query->rtable)->rtekind != RTE_SUBQUERY &&
	       list_length(query->rtable) - compat_is_group_entry(llast(query->rtable)) == 1;
}

bool
statement_describe(Query *query, int cursor_options, Statement *statement)
{
	if (query->commandType != CMD_SELECT || reads_one_table(query) ||
	    (cursor_options & CURSOR_OPTIONS) != 0 || is_lookup_by_keys(query))
		return false;
	*statement = (Statement){.facts.cursor_options = cursor_options};
	if (describe_node((Node *) query, statement) || statement->facts.ntables < 2)
		return false;
	statement->query = copy_for_replanning(query);
	return true;
}

/* The plan cache takes the statement for a function that the plan depends on. */
static uint32
dependency_hash(const Statement *statement)
{
	return (uint32) statement->facts.fingerprint | 1;
}

/*
 * A plan has no field for extensions. An entry that nothing scans, at the end of the range table,
 * is copied and freed with the plan, costs the executor nothing, and its contents go to no worker.
 */
void
statement_attach(PlannedStmt *plan, const Statement *statement)
{
	RangeTblEntry *carrier = makeNode(RangeTblEntry);
	PlanInvalItem *dependency = makeNode(PlanInvalItem);
	bytea *facts = palloc0(VARHDRSZ + sizeof(StatementFacts));

	SET_VARSIZE(facts, VARHDRSZ + sizeof(StatementFacts));
	memcpy(VARDATA(facts), &statement->facts, sizeof(StatementFacts));
	carrier->rtekind = RTE_RESULT;
	carrier->eref = makeAlias(CARRIER_NAME, NIL);
	carrier->functions =
	    list_make4(makeConst(BYTEAOID, -1, InvalidOid, -1, PointerGetDatum(facts), false, false),
	               statement->query, statement->parameters, statement->relations);
	plan->rtable = lappend(plan->rtable, carrier);

	dependency->cacheId = PROCOID;
	dependency->hashValue = dependency_hash(statement);
	plan->invalItems = lappend(plan->invalItems, dependency);
}

bool
statement_of_plan(const PlannedStmt *plan, Statement *statement)
{
	const RangeTblEntry *carrier = plan->rtable != NIL ? llast(plan->rtable) : NULL;

	if (carrier == NULL || carrier->rtekind != RTE_RESULT || carrier->functions == NIL ||
	    strcmp(carrier->eref->aliasname, CARRIER_NAME) != 0)
		return false;

	const List *parts = carrier->functions;

	memcpy(&statement->facts, VARDATA(DatumGetPointer(linitial_node(Const, parts)->constvalue)),
	       sizeof(StatementFacts));
	statement->query = lsecond(parts);
	statement->parameters = lthird(parts);
	statement->relations = lfourth(parts);
	return true;
}

bool
statement_is_repeatable(const Statement *statement, const PlannedStmt *plan)
{
	ListCell *cell;

	/* A foreign table has no part in the snapshot, and may be a program's output. */
	foreach (cell, plan->rtable)
		if (lfirst_node(RangeTblEntry, cell)->relkind == RELKIND_FOREIGN_TABLE)
			return false;
	return plan->rowMarks == NIL && !plan->hasModifyingCTE &&
	       !tree_is_volatile((Node *) statement->query);
}

void
statement_forget_plans(const Statement *statement)
{
	CallSyscacheCallbacks(PROCOID, dependency_hash(statement));
}
