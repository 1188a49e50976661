/* Names the relational operation of a plan node, and its algorithm. */
#include "postgres.h"

#include "compat.h"
#include "explain/operations.h"
#include "shards/key_collector.h"

const char *
scan_algorithm(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
			return "sequential";
		case T_SampleScan:
			return "sample";
		case T_IndexScan:
			return "index";
		case T_IndexOnlyScan:
			return "index only";
		case T_BitmapHeapScan:
			return "bitmap";
		case T_TidScan:
		case T_TidRangeScan:
			return "tid";
		case T_SubqueryScan:
			return "subquery";
		case T_FunctionScan:
		case T_TableFuncScan:
			return "function";
		case T_ValuesScan:
			return "values";
		case T_CteScan:
		case T_WorkTableScan:
			return "cte";
		case T_NamedTuplestoreScan:
			return "transition table";
		case T_ForeignScan:
			return "foreign";
		case T_CustomScan:
			return "custom";
		default:
			return NULL;
	}
}

/* NULL for a node that is no join. */
static const char *
join_algorithm(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_NestLoop:
			return "nested loop";
		case T_MergeJoin:
			return "merge";
		case T_HashJoin:
			return "hash";
		default:
			return NULL;
	}
}

static const char *
join_type_name(JoinType type)
{
	switch (type)
	{
		case JOIN_INNER:
			return "Inner";
		case JOIN_LEFT:
			return "Left";
		case JOIN_RIGHT:
			return "Right";
		case JOIN_FULL:
			return "Full";
		case JOIN_SEMI:
			return "Semi";
		case JOIN_ANTI:
			return "Anti";
		default:
			return cbo_newer_join_type_name(type);
	}
}

static const char *
aggregate_algorithm(const Agg *aggregate)
{
	switch (aggregate->aggstrategy)
	{
		case AGG_SORTED:
			return "sorted";
		case AGG_HASHED:
			return "hash";
		case AGG_MIXED:
			return "mixed";
		default:
			return NULL;
	}
}

static const char *
modify_operation(const ModifyTable *modify)
{
	switch (modify->operation)
	{
		case CMD_INSERT:
			return "Insert";
		case CMD_UPDATE:
			return "Update";
		case CMD_DELETE:
			return "Delete";
		default:
			return "Merge";
	}
}

/* NULL for a node that hands on its input's rows: a sort, a hash table, a cache, a Gather. */
static const char *
other_operation(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Agg:
			return DO_AGGSPLIT_SKIPFINAL(((const Agg *) plan)->aggsplit) ? "Partial Aggregate"
			                                                             : "Aggregate";
		case T_Group:
			return "Aggregate";
		case T_Unique:
			return "Distinct";
		case T_WindowAgg:
			return "Window";
		case T_Limit:
			return "Limit";
		case T_Append:
		case T_MergeAppend:
			return "Append";
		case T_SetOp:
			return "Set Operation";
		case T_RecursiveUnion:
			return "Recursive Union";
		case T_ProjectSet:
			return "Project Set";
		case T_ModifyTable:
			return modify_operation((const ModifyTable *) plan);
		case T_Result:
			return outerPlan(plan) == NULL ? "Result" : NULL;
		default:
			return NULL;
	}
}

void
name_operation(TreeNode *node, const Plan *plan)
{
	if (is_key_collector(plan))
		return;
	if (scan_algorithm(plan) != NULL)
	{
		node->operation = "Scan";
		node->algorithm = scan_algorithm(plan);
		node->scanned = (int) ((const Scan *) plan)->scanrelid;
		return;
	}
	if (join_algorithm(plan) != NULL)
	{
		node->operation = "Join";
		node->algorithm = join_algorithm(plan);
		node->join_type = join_type_name(((const Join *) plan)->jointype);
		return;
	}
	node->operation = other_operation(plan);
	if (IsA(plan, Agg))
		node->algorithm = aggregate_algorithm((const Agg *) plan);
	else if (IsA(plan, Group))
		node->algorithm = "sorted";
	else if (IsA(plan, ModifyTable))
		node->scanned = (int) ((const ModifyTable *) plan)->nominalRelation;
}
