/*
 * The columns that an early grouping keeps, and whether it may group by them.
 *
 * One row's value stands for those of its whole group. That is sound if equal values are identical.
 * Otherwise (1.0 and 1.00, 0 and -0, "a" and "A") the query must do nothing with the column but
 * compare it, or group by it, under the same equality.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "rewrite/aggregate_keys.h"

typedef struct Key
{
	const Expr *column;
	const TypeCacheEntry *type;
	int32 typmod;
	Oid collation;
} Key;

static bool
is_same_column(const Expr *a, const Expr *b)
{
	if (IsA(a, Var) && IsA(b, Var))
		return ((const Var *) a)->varno == ((const Var *) b)->varno &&
		       ((const Var *) a)->varattno == ((const Var *) b)->varattno;
	return IsA(a, PlaceHolderVar) && IsA(b, PlaceHolderVar) &&
	       ((const PlaceHolderVar *) a)->phid == ((const PlaceHolderVar *) b)->phid;
}

Expr *
find_column(List *expressions, const Expr *column)
{
	ListCell *cell;

	foreach (cell, expressions)
		if (is_same_column(lfirst(cell), column))
			return lfirst(cell);
	return NULL;
}

static const Expr *
without_relabeling(const Expr *expression)
{
	while (IsA(expression, RelabelType))
		expression = ((const RelabelType *) expression)->arg;
	return expression;
}

bool
expression_is_column(const Expr *expression, const Expr *column)
{
	return is_same_column(without_relabeling(expression), column);
}

Relids
column_readers(PlannerInfo *root, const Expr *column)
{
	ListCell *cell;

	if (IsA(column, Var))
	{
		const RelOptInfo *table = find_base_rel(root, ((const Var *) column)->varno);

		return table->attr_needed[((const Var *) column)->varattno - table->min_attr];
	}
	foreach (cell, root->placeholder_list)
		if (is_same_column((Expr *) lfirst_node(PlaceHolderInfo, cell)->ph_var, column))
			return lfirst_node(PlaceHolderInfo, cell)->ph_needed;
	elog(ERROR, "the planner has no record of a placeholder");
}

static Key
describe_key(const Expr *column)
{
	int32 typmod = exprTypmod((const Node *) column);
	Oid type = getBaseTypeAndTypmod(exprType((const Node *) column), &typmod);
	int wanted = TYPECACHE_BTREE_OPFAMILY | TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC;

	return (Key){column, lookup_type_cache(type, wanted), typmod,
	             exprCollation((const Node *) column)};
}

static bool
equal_values_are_identical(const Key *key)
{
	Oid input = key->type->btree_opintype;

	/* A declared scale or length leaves one spelling of each value. */
	if (input == NUMERICOID)
		return key->typmod >= (int32) VARHDRSZ;
	if (input == INTERVALOID || (input == BPCHAROID && key->typmod < 0))
		return false;

	Oid promise = get_opfamily_proc(key->type->btree_opf, input, input, BTEQUALIMAGE_PROC);

	return OidIsValid(promise) &&
	       DatumGetBool(OidFunctionCall1Coll(promise, key->collation, ObjectIdGetDatum(input)));
}

bool
expression_has_exact_equality(const Expr *expression)
{
	Key key = describe_key(expression);

	return equal_values_are_identical(&key);
}

/* Whether the expression reads the key other than as an operand of its type's own comparisons. */
static bool
may_tell_apart(Node *node, Key *key)
{
	ListCell *cell;

	if (node == NULL)
		return false;
	if (is_column(node))
		return is_same_column((Expr *) node, key->column);
	if (!IsA(node, OpExpr) || ((OpExpr *) node)->inputcollid != key->collation ||
	    !op_in_opfamily(((OpExpr *) node)->opno, key->type->btree_opf))
		return expression_tree_walker(node, may_tell_apart, key);
	foreach (cell, ((OpExpr *) node)->args)
		if (!expression_is_column(lfirst(cell), key->column) && may_tell_apart(lfirst(cell), key))
			return true;
	return false;
}

/* Which of a group's equal values the result shows is open in any plan. */
static bool
is_only_grouped_by(PlannerInfo *root, Key *key)
{
	bool is_key = false;
	ListCell *cell;

	if (!query_is_grouped(root->parse) && root->parse->hasDistinctOn)
		return false;
	foreach (cell, query_grouping_keys(root->parse))
	{
		SortGroupClause *clause = lfirst(cell);
		Node *expression = get_sortgroupclause_expr(clause, root->processed_tlist);

		if (is_same_column((Expr *) expression, key->column) && clause->eqop == key->type->eq_opr)
			is_key = true;
		else if (may_tell_apart(expression, key))
			return false;
	}
	return is_key;
}

bool
column_is_safe_key(const AggregateQuery *query, const Expr *column)
{
	Key key = describe_key(column);

	if (!OidIsValid(key.type->btree_opf) || !OidIsValid(key.type->eq_opr) ||
	    !OidIsValid(key.type->hash_proc) ||
	    (type_is_collatable(key.type->type_id) && !OidIsValid(key.collation)))
		return false;
	if (equal_values_are_identical(&key))
		return true;

	/* Hashing an array or a row can fail on what it holds. */
	if (type_is_rowtype(key.type->type_id) || type_is_array(key.type->type_id))
		return false;
	for (int i = 0; i < query->ntallies; i++)
		if (find_column(query->tallies[i].columns, column) != NULL)
			return false;
	return !may_tell_apart((Node *) query->join_conditions, &key) &&
	       (find_column(query->final_columns, column) == NULL ||
	        is_only_grouped_by(query->problem->root, &key));
}

static bool
class_has_column(const EquivalenceClass *equals, const RelOptInfo *rel, const Expr *column)
{
	ListCell *cell;

	foreach (cell, equals->ec_members)
	{
		const EquivalenceMember *member = lfirst(cell);

		if (!member->em_is_child && bms_is_subset(member->em_relids, rel->relids) &&
		    equal(without_relabeling(member->em_expr), column))
			return true;
	}
	return false;
}

static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

/*
 * A relation has applied every equality among the members of a class that it contains. That must be
 * the equality of the columns' own type, under a collation that tells apart what theirs do.
 */
bool
columns_are_equal_in(PlannerInfo *root, const RelOptInfo *rel, const Expr *a, const Expr *b)
{
	const TypeCacheEntry *a_type = describe_key(a).type;
	const TypeCacheEntry *b_type = describe_key(b).type;
	Oid family = a_type->btree_opf;
	ListCell *cell;

	if (family != b_type->btree_opf ||
	    (a_type->btree_opintype != b_type->btree_opintype && family != INTEGER_BTREE_FAM_OID) ||
	    !is_deterministic(exprCollation((const Node *) a)) ||
	    !is_deterministic(exprCollation((const Node *) b)))
		return false;
	foreach (cell, root->eq_classes)
	{
		const EquivalenceClass *equals = lfirst(cell);

		if (equals->ec_broken || equals->ec_has_const || equals->ec_sources == NIL ||
		    !list_member_oid(equals->ec_opfamilies, family) ||
		    !is_deterministic(equals->ec_collation))
			continue;
		if (class_has_column(equals, rel, a) && class_has_column(equals, rel, b))
			return true;
	}
	return false;
}
