/* Finds volatile calls in a statement that the planner has not yet prepared. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "trees/volatility.h"

static bool
is_supplied(const FuncExpr *call, int parameter)
{
	ListCell *cell;

	foreach (cell, call->args)
	{
		const NamedArgExpr *named = lfirst(cell);

		if (parameter ==
		    (IsA(named, NamedArgExpr) ? named->argnumber : foreach_current_index(cell)))
			return true;
	}
	return false;
}

List *
omitted_arguments(const FuncExpr *call)
{
	/* The defaults of built-in functions are constants. */
	HeapTuple tuple = call->funcid >= FirstNormalObjectId
	                      ? SearchSysCache1(PROCOID, ObjectIdGetDatum(call->funcid))
	                      : NULL;

	if (!HeapTupleIsValid(tuple))
		return NIL;

	int parameters = ((Form_pg_proc) GETSTRUCT(tuple))->pronargs;
	bool is_null = true;
	Datum stored = list_length(call->args) < parameters
	                   ? SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_proargdefaults, &is_null)
	                   : 0;
	List *defaults = is_null ? NIL : (List *) stringToNode(TextDatumGetCString(stored));
	List *omitted = NIL;
	ListCell *cell;

	ReleaseSysCache(tuple);
	foreach (cell, defaults)
		if (!is_supplied(call, parameters - list_length(defaults) + foreach_current_index(cell)))
			omitted = lappend(omitted, lfirst(cell));
	return omitted;
}

static bool
is_volatile(Oid function)
{
	return OidIsValid(function) && func_volatile(function) == PROVOLATILE_VOLATILE;
}

/* An aggregate is listed as immutable, whatever its functions are. */
static bool
is_volatile_aggregate(Oid function)
{
	HeapTuple tuple = function >= FirstNormalObjectId
	                      ? SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function))
	                      : NULL;

	if (!HeapTupleIsValid(tuple))
		return false;

	const FormData_pg_aggregate *aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	bool result = is_volatile(aggregate->aggtransfn) || is_volatile(aggregate->aggfinalfn) ||
	              is_volatile(aggregate->aggcombinefn) || is_volatile(aggregate->aggmtransfn) ||
	              is_volatile(aggregate->aggminvtransfn) || is_volatile(aggregate->aggmfinalfn);

	ReleaseSysCache(tuple);
	return result;
}

static bool
hides_volatile_call(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, hides_volatile_call, NULL, 0);
	return (IsA(node, Aggref) && is_volatile_aggregate(((Aggref *) node)->aggfnoid)) ||
	       (IsA(node, WindowFunc) && is_volatile_aggregate(((WindowFunc *) node)->winfnoid)) ||
	       (IsA(node, FuncExpr) &&
	        tree_is_volatile((Node *) omitted_arguments((FuncExpr *) node))) ||
	       expression_tree_walker(node, hides_volatile_call, NULL);
}

bool
tree_is_volatile(Node *tree)
{
	return contain_volatile_functions(tree) || hides_volatile_call(tree, NULL);
}
