/* Takes a query level's FROM and WHERE apart, and builds subqueries from the parts. */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "rewrite/from_clause.h"

List *
from_clause_split(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (condition == NULL)
		return NIL;
	if (!is_andclause(condition))
		return list_make1(condition);
	foreach (cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, from_clause_split(lfirst(cell)));
	return conjuncts;
}

static void
dissolve(FromClause *from, Node *node)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, FromExpr))
	{
		foreach (cell, ((FromExpr *) node)->fromlist)
			dissolve(from, lfirst(cell));
		from->conjuncts =
		    list_concat(from->conjuncts, from_clause_split(((FromExpr *) node)->quals));
	}
	/* A limit of 1 is how a user dictates the order. */
	else if (IsA(node, JoinExpr) && ((JoinExpr *) node)->jointype == JOIN_INNER &&
	         join_collapse_limit > 1)
	{
		JoinExpr *join = (JoinExpr *) node;

		dissolve(from, join->larg);
		dissolve(from, join->rarg);
		from->conjuncts = list_concat(from->conjuncts, from_clause_split(join->quals));
	}
	else
		from->items = lappend(from->items, node);
}

FromClause
from_clause_of(const Query *query)
{
	FromClause from = {NIL, NIL, NULL};

	dissolve(&from, (Node *) query->jointree);

	/* An earlier rewrite may have taken some apart already. */
	Bitmapset *intact = from_clause_relids((Node *) from.items);
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		int relid = foreach_current_index(cell) + 1;

		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_JOIN && !bms_is_member(relid, intact))
			from.dissolved_joins = bms_add_member(from.dissolved_joins, relid);
	}
	return from;
}

static FromExpr *
make_jointree(List *items, List *conjuncts)
{
	return makeFromExpr(list_copy(items), conjuncts != NIL
	                                          ? (Node *) make_ands_explicit(list_copy(conjuncts))
	                                          : NULL);
}

void
from_clause_install(Query *query, const FromClause *from)
{
	query->jointree = make_jointree(from->items, from->conjuncts);
}

Bitmapset *
from_clause_relids(Node *item)
{
	Bitmapset *relids = NULL;
	ListCell *cell;

	check_stack_depth();
	if (item == NULL)
		return NULL;
	if (IsA(item, RangeTblRef))
		return bms_make_singleton(((RangeTblRef *) item)->rtindex);
	if (IsA(item, FromExpr))
		return from_clause_relids((Node *) ((FromExpr *) item)->fromlist);
	if (IsA(item, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) item;

		relids = bms_join(from_clause_relids(join->larg), from_clause_relids(join->rarg));
		return bms_add_member(relids, join->rtindex);
	}
	foreach (cell, castNode(List, item))
		relids = bms_join(relids, from_clause_relids(lfirst(cell)));
	return relids;
}

static bool
is_nullable_under(Node *node, int relid)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		if (bms_is_member(relid, from_clause_relids(join->larg)))
			return (join->jointype != JOIN_INNER && join->jointype != JOIN_LEFT) ||
			       is_nullable_under(join->larg, relid);
		if (bms_is_member(relid, from_clause_relids(join->rarg)))
			return (join->jointype != JOIN_INNER && join->jointype != JOIN_RIGHT) ||
			       is_nullable_under(join->rarg, relid);
	}
	if (IsA(node, FromExpr))
	{
		foreach (cell, ((FromExpr *) node)->fromlist)
		{
			if (is_nullable_under(lfirst(cell), relid))
				return true;
		}
	}
	return false;
}

bool
from_clause_is_nullable(const Query *query, int relid)
{
	return is_nullable_under((Node *) query->jointree, relid);
}

static RangeTblEntry *
vacant_entry(void)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_RESULT;
	rte->eref = makeAlias("*RESULT*", NIL);
	return rte;
}

void
from_clause_vacate(Query *query, const Bitmapset *relids)
{
	for (int relid = -1; (relid = bms_next_member(relids, relid)) >= 0;)
		lfirst(list_nth_cell(query->rtable, relid - 1)) = vacant_entry();
}

typedef struct Adoption
{
	const Bitmapset *relids;
	Index depth;
} Adoption;

/* Turns outer references to the given relations into the subquery's own. */
static bool
adopt_columns(Node *node, Adoption *adoption)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
	{
		Var *var = (Var *) node;

		if (var->varlevelsup == adoption->depth + 1 && bms_is_member(var->varno, adoption->relids))
		{
			var->varlevelsup--;
			var->varnosyn = var->varno;
			var->varattnosyn = var->varattno;
		}
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, adopt_columns,
		                         (&(Adoption){adoption->relids, adoption->depth + 1}), 0);
	return expression_tree_walker(node, adopt_columns, adoption);
}

Query *
from_clause_subquery(const Query *query, List *items, List *conjuncts, List *outputs)
{
	Bitmapset *relids = from_clause_relids((Node *) items);
	Query *subquery = makeNode(Query);
	ListCell *cell;

	subquery->commandType = CMD_SELECT;
	subquery->canSetTag = true;
	subquery->hasSubLinks = query->hasSubLinks;
	subquery->hasRowSecurity = query->hasRowSecurity;
	subquery->jointree = make_jointree(items, conjuncts);
	compat_share_permission_checks(subquery, query);
	foreach (cell, query->rtable)
		subquery->rtable = lappend(
		    subquery->rtable,
		    bms_is_member(foreach_current_index(cell) + 1, relids) ? lfirst(cell) : vacant_entry());
	foreach (cell, outputs)
		subquery->targetList =
		    lappend(subquery->targetList,
		            makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
		                            NULL, false));

	subquery = copyObject(subquery);
	IncrementVarSublevelsUp((Node *) subquery, 1, 0);
	query_tree_walker(subquery, adopt_columns, (&(Adoption){relids, 0}), 0);
	return subquery;
}

/* For EXPLAIN. */
static const char *
column_name(const Query *query, const TargetEntry *entry)
{
	const Var *var = (const Var *) entry->expr;

	if (entry->resname != NULL)
		return entry->resname;
	if (IsA(var, Var) && var->varlevelsup == 0 && var->varattno > 0)
		return get_rte_attribute_name(rt_fetch(var->varno, query->rtable), var->varattno);
	return "?column?";
}

int
from_clause_add_subquery(Query *query, Query *subquery, const char *name)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, subquery->targetList)
	{
		const TargetEntry *entry = lfirst(cell);

		if (!entry->resjunk)
			columns = lappend(columns, makeString(pstrdup(column_name(subquery, entry))));
	}
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = subquery;
	rte->alias = makeAlias(name, NIL);
	rte->eref = makeAlias(name, columns);
	rte->inFromCl = true;
	query->rtable = lappend(query->rtable, rte);
	return list_length(query->rtable);
}

Query *
from_clause_wrap(Query *query, const char *name)
{
	Query *wrapper = makeNode(Query);
	RangeTblRef *item = makeNode(RangeTblRef);
	ListCell *cell;

	IncrementVarSublevelsUp((Node *) query, 1, 1);
	item->rtindex = from_clause_add_subquery(wrapper, query, name);
	wrapper->commandType = CMD_SELECT;
	wrapper->canSetTag = true;
	wrapper->jointree = makeFromExpr(list_make1(item), NULL);
	foreach (cell, query->targetList)
	{
		TargetEntry *output = lfirst(cell);

		if (!output->resjunk)
			wrapper->targetList =
			    lappend(wrapper->targetList,
			            makeTargetEntry((Expr *) makeVarFromTargetEntry(item->rtindex, output),
			                            output->resno, output->resname, false));
	}
	return wrapper;
}

int
from_clause_left_join(Query *query, int relid, List *conjuncts)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblRef *right = makeNode(RangeTblRef);
	JoinExpr *join = makeNode(JoinExpr);
	List *items = query->jointree->fromlist;

	rte->rtekind = RTE_JOIN;
	rte->jointype = JOIN_LEFT;
	rte->eref = makeAlias("unnamed_join", NIL);
	rte->inFromCl = true;
	query->rtable = lappend(query->rtable, rte);

	right->rtindex = relid;
	join->jointype = JOIN_LEFT;
	join->larg = list_length(items) == 1 ? linitial(items) : (Node *) makeFromExpr(items, NULL);
	join->rarg = (Node *) right;
	join->quals = (Node *) make_ands_explicit(conjuncts);
	join->rtindex = list_length(query->rtable);
	query->jointree->fromlist = list_make1(join);
	return join->rtindex;
}

const char *
from_clause_names(const Query *query, const Bitmapset *relids)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int relid = -1; (relid = bms_next_member(relids, relid)) >= 0;)
	{
		const RangeTblEntry *rte = rt_fetch(relid, query->rtable);

		if (rte->rtekind != RTE_JOIN)
			appendStringInfo(&names, "%s%s", names.len > 0 ? ", " : "", rte->eref->aliasname);
	}
	return names.len > 0 ? names.data : "subquery";
}

Bitmapset *
from_clause_lateral_reads(const RangeTblEntry *rte)
{
	List *own = list_make4(rte->functions, rte->tablefunc, rte->values_lists, rte->tablesample);

	return bms_join(pull_varnos(NULL, (Node *) own),
	                pull_varnos_of_level(NULL, (Node *) rte->subquery, 1));
}
