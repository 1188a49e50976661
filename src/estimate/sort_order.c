/* Compares sampled rows in the order that a query asks for. */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "estimate/sort_order.h"
#include "estimate/table.h"

static SortKey *
key_for_member(PlannerInfo *root, const PathKey *pathkey, const EquivalenceMember *member)
{
	Expr *expr = member->em_expr;
	Oid type = member->em_datatype;
	Oid collation = pathkey->pk_eclass->ec_collation;

	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	if (!IsA(expr, Var) ||
	    !table_column_is_readable(root, root->simple_rel_array[((Var *) expr)->varno],
	                              ((Var *) expr)->varattno))
		return NULL;

	Oid opno = get_opfamily_member(pathkey->pk_opfamily, type, type,
	                               compat_pathkey_descends(pathkey) ? BTGreaterStrategyNumber
	                                                                : BTLessStrategyNumber);

	/* Comparisons of numerics cannot fail either, although they are not declared leakproof. */
	if (!OidIsValid(opno) || (type != NUMERICOID && !get_func_leakproof(get_opcode(opno))) ||
	    (!OidIsValid(collation) && type_is_collatable(type)))
		return NULL;

	SortKey *key = palloc0(sizeof(SortKey));

	key->var = (Var *) expr;
	key->support.ssup_cxt = CurrentMemoryContext;
	key->support.ssup_collation = collation;
	key->support.ssup_nulls_first = pathkey->pk_nulls_first;
	PrepareSortSupportFromOrderingOp(opno, &key->support);
	return key;
}

SortKey *
sort_key_create(PlannerInfo *root, const PathKey *pathkey, Relids relids)
{
	ListCell *cell;

	foreach (cell, pathkey->pk_eclass->ec_members)
	{
		const EquivalenceMember *member = lfirst(cell);
		SortKey *key = NULL;

		if (!member->em_is_child && !member->em_is_const && bms_overlap(member->em_relids, relids))
			key = key_for_member(root, pathkey, member);
		if (key != NULL)
			return key;
	}
	return NULL;
}
