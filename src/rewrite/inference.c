/*
 * Carries ranges and lists across equalities, and tests join keys for null. PostgreSQL carries only
 * single values.
 *
 * A row may be dropped at its scan if nothing made from it can reach the result, and dropping it
 * can add nothing either. That is so if it must fail one of the conditions "in force" for its
 * region:
 *  - the region's own, with the ON that joins it;
 *  - those in force around it, unless a full join lies between. A row that an outer join
 *    then emits for want of a partner fails them too, as they are strict;
 *  - those of any region that one of these equalities reads. Equality is strict, so that region has
 *    supplied a real row.
 *
 * Within one btree operator family and collation, equal values compare alike with any third.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "rewrite/columns.h"
#include "rewrite/comparisons.h"
#include "rewrite/duplicates.h"
#include "rewrite/harmless.h"
#include "rewrite/inference_screen.h"
#include "rewrite/regions.h"
#include "rewrite/sublinks.h"
#include "settings.h"

/* A condition on one column: comparisons, joined by AND and OR. */
typedef struct Bound
{
	Node *clause;
	Var *column;
	const Region *region;
} Bound;

/* The conditions in force for one region. */
typedef struct Facts
{
	const Region *region;
	List *equalities; /* Conjuncts */
	List *bounds;
} Facts;

/* A column, as one operator family sees it. */
typedef struct Target
{
	Var *column;
	Expr *operand;
	Oid type;
	Oid family;
	Oid collation;
} Target;

/* What could be added to the filters on one column. */
typedef struct Proposal
{
	Var *column;
	List *clauses;
	List *present; /* what the query itself says of the column */
	bool is_fixed; /* the query gives the column a single value */
} Proposal;

static bool
has_column(const List *columns, const Var *column)
{
	const ListCell *cell;

	foreach (cell, columns)
	{
		if (column_is_same(lfirst(cell), column))
			return true;
	}
	return false;
}

static List *
add_bound(List *bounds, Node *clause, Var *column, const Region *region)
{
	Bound *bound = palloc(sizeof(Bound));

	*bound = (Bound){clause, column, region};
	return lappend(bounds, bound);
}

/* The filters on a view's columns, which the planner will put in its WHERE. */
static List *
bounds_from_reader(const QueryLevel *level, const Region *outermost)
{
	int relid = inference_view_relid(level);
	List *bounds = NIL;
	ListCell *cell;

	if (relid == 0 || !level_only_reads(level->parent))
		return NIL;

	const Region *region = regions_of_query(level->parent->query)->region_of[relid];

	foreach (cell, region != NULL ? region->conjuncts : NIL)
	{
		Node *clause = ((Conjunct *) lfirst(cell))->clause;
		Var *column = inference_view_column(level, relid, compared_column(clause));

		if (column != NULL && is_harmless(level->parent, clause))
			bounds = add_bound(bounds, clause, column, outermost);
	}
	return bounds;
}

static List *
bounds_of(const QueryLevel *level, const Regions *regions)
{
	List *bounds = bounds_from_reader(level, linitial(regions->all));
	ListCell *cell;

	foreach (cell, regions->conjuncts)
	{
		const Conjunct *conjunct = lfirst(cell);
		Var *column = compared_column(conjunct->clause);

		if (column != NULL && is_harmless(level, conjunct->clause))
			bounds = add_bound(bounds, conjunct->clause, column, conjunct->region);
	}
	return bounds;
}

/* Equality of a timestamp with a timestamptz, which is only stable, is not even transitive. */
static bool
is_equality(const Conjunct *conjunct)
{
	const OpExpr *op = (OpExpr *) conjunct->clause;

	return conjunct->sides[0] != NULL && op_mergejoinable(op->opno, exprType(linitial(op->args))) &&
	       op_strict(op->opno) && op_volatile(op->opno) == PROVOLATILE_IMMUTABLE;
}

/* Adds the region's equalities to the facts, and the regions that it puts in force to the list. */
static List *
add_region_facts(const Regions *regions, const Region *region, Facts *facts, List *in_force)
{
	ListCell *cell;

	if (region->parent != NULL && region->type != JOIN_FULL)
		in_force = list_append_unique_ptr(in_force, region->parent);
	foreach (cell, region->conjuncts)
	{
		Conjunct *conjunct = lfirst(cell);

		if (!is_equality(conjunct))
			continue;

		/* A merged column of JOIN USING belongs to no region. */
		Region *left = regions->region_of[conjunct->sides[0]->varno];
		Region *right = regions->region_of[conjunct->sides[1]->varno];

		if (left == NULL || right == NULL)
			continue;
		facts->equalities = lappend(facts->equalities, conjunct);
		in_force = list_append_unique_ptr(list_append_unique_ptr(in_force, left), right);
	}
	return in_force;
}

static Facts
facts_for(const Regions *regions, Region *region, const List *bounds)
{
	Facts facts = {.region = region};
	List *in_force = list_make1(region);
	const ListCell *cell;

	for (int i = 0; i < list_length(in_force); i++)
	{
		CHECK_FOR_INTERRUPTS();
		in_force = add_region_facts(regions, list_nth(in_force, i), &facts, in_force);
	}
	foreach (cell, bounds)
	{
		if (list_member_ptr(in_force, ((Bound *) lfirst(cell))->region))
			facts.bounds = lappend(facts.bounds, lfirst(cell));
	}
	return facts;
}

/* The target's column, and all that the facts make equal to it. */
static List *
equal_columns(const Facts *facts, const Target *target)
{
	List *columns = list_make1(target->column);
	List *unused = list_copy(facts->equalities);
	int known;
	ListCell *cell;

	do
	{
		CHECK_FOR_INTERRUPTS();
		known = list_length(columns);
		foreach (cell, unused)
		{
			const Conjunct *equality = lfirst(cell);

			if (equality == NULL)
				continue;

			const OpExpr *op = (OpExpr *) equality->clause;
			bool has_left = has_column(columns, equality->sides[0]);
			bool has_right = has_column(columns, equality->sides[1]);

			if (has_left || has_right)
				lfirst(cell) = NULL;
			if (has_left != has_right && op->inputcollid == target->collation &&
			    get_op_opfamily_strategy(op->opno, target->family) == BTEqualStrategyNumber)
				columns = lappend(columns, equality->sides[has_left]);
		}
	} while (list_length(columns) > known);
	return columns;
}

static Node *
carry_comparison(const Comparison *comparison, const Target *target)
{
	int strategy = get_op_opfamily_strategy(comparison->opno, target->family);
	Oid types[2];

	if (strategy == InvalidStrategy || comparison->collation != target->collation)
		return NULL;
	if (comparison->column_side == 1)
		strategy = BTMaxStrategyNumber + 1 - strategy;
	op_input_types(comparison->opno, &types[0], &types[1]);

	Oid opno = get_opfamily_member(target->family, target->type, types[1 - comparison->column_side],
	                               (int16) strategy);
	List *operands = list_make2(copyObject(target->operand), copyObject(comparison->value));

	if (!OidIsValid(opno) || !op_strict(comparison->opno))
		return NULL;
	if (!comparison->is_list)
	{
		Expr *clause = make_opclause(opno, BOOLOID, false, linitial(operands), lsecond(operands),
		                             InvalidOid, target->collation);

		set_opfuncid((OpExpr *) clause);
		return (Node *) clause;
	}

	ScalarArrayOpExpr *clause = makeNode(ScalarArrayOpExpr);

	clause->opno = opno;
	clause->opfuncid = get_opcode(opno);
	clause->useOr = true;
	clause->inputcollid = target->collation;
	clause->args = operands;
	clause->location = -1;
	return (Node *) clause;
}

/* The bound's condition for the target, or NULL if the target's family cannot express it. */
static Node *
carry(Node *clause, const Target *target)
{
	Comparison comparison;
	List *parts = NIL;
	ListCell *cell;

	if (comparison_parse(clause, &comparison))
		return carry_comparison(&comparison, target);
	check_stack_depth();
	foreach (cell, castNode(BoolExpr, clause)->args)
	{
		parts = lappend(parts, carry(lfirst(cell), target));
		if (llast(parts) == NULL)
			return NULL;
	}
	return (Node *) makeBoolExpr(((BoolExpr *) clause)->boolop, parts, -1);
}

/* The column as its scan sees it, below any outer join. */
static Var *
scan_column(const Var *column)
{
	return makeVar(column->varno, column->varattno, column->vartype, column->vartypmod,
	               column->varcollid, 0);
}

static Target
target_of(const Conjunct *equality, int side, Oid family)
{
	const OpExpr *op = (OpExpr *) equality->clause;
	Node *operand = list_nth(op->args, side);
	Target target = {.column = scan_column(equality->sides[side]),
	                 .family = family,
	                 .collation = op->inputcollid};
	Oid types[2];

	op_input_types(op->opno, &types[0], &types[1]);
	target.type = types[side];
	target.operand = (Expr *) target.column;
	if (IsA(operand, RelabelType))
		target.operand =
		    (Expr *) makeRelabelType(target.operand, exprType(operand), exprTypmod(operand),
		                             exprCollation(operand), COERCE_IMPLICIT_CAST);
	return target;
}

static void
gather_bounds(const Facts *facts, const Target *target, Proposal *proposal)
{
	List *columns = equal_columns(facts, target);
	ListCell *cell;

	foreach (cell, facts->bounds)
	{
		const Bound *bound = lfirst(cell);
		Node *clause = has_column(columns, bound->column) ? carry(bound->clause, target) : NULL;
		Comparison comparison;

		if (clause == NULL)
			continue;
		proposal->is_fixed |=
		    comparison_parse(clause, &comparison) && comparison_fixes_value(&comparison);
		if (bound->region == facts->region && column_is_same(bound->column, target->column))
			proposal->present = lappend(proposal->present, clause);
		else
			proposal->clauses = list_append_unique(proposal->clauses, clause);
	}
}

/* The filters for one side of an equality. A single value is PostgreSQL's to carry. */
static Proposal
propose(const Query *query, const Facts *facts, const Conjunct *equality, int side)
{
	Proposal proposal = {.column = scan_column(equality->sides[side])};
	ListCell *cell;

	foreach (cell, get_mergejoin_opfamilies(((OpExpr *) equality->clause)->opno))
	{
		Target target = target_of(equality, side, lfirst_oid(cell));

		gather_bounds(facts, &target, &proposal);
	}
	proposal.clauses =
	    proposal.is_fixed ? NIL : list_difference(proposal.clauses, proposal.present);
	if (proposal.clauses == NIL && proposal.present == NIL && !proposal.is_fixed &&
	    inference_wants_null_test(query, proposal.column))
		proposal.clauses = list_make1(make_null_test((Node *) proposal.column, IS_NOT_NULL));
	return proposal;
}

/* A subquery may group by the column, and a filter under another equality would split a group. */
static bool
may_split_groups(const Query *query, const Conjunct *equality, const Var *column)
{
	return rt_fetch(column->varno, query->rtable)->rtekind != RTE_RELATION &&
	       !operator_is_grouping_equality(((OpExpr *) equality->clause)->opno, column->vartype);
}

static List *
proposals_for_region(const QueryLevel *level, const Regions *regions, const Facts *facts)
{
	List *proposals = NIL;
	List *seen = NIL;
	ListCell *cell;

	foreach (cell, facts->equalities)
	{
		const Conjunct *equality = lfirst(cell);

		for (int side = 0; side < 2; side++)
		{
			Var *column = equality->sides[side];

			if (regions->region_of[column->varno] != facts->region || has_column(seen, column) ||
			    !inference_wants_filter(level->query, column))
				continue;
			seen = lappend(seen, column);

			Proposal proposal = propose(level->query, facts, equality, side);

			if (proposal.clauses != NIL && column_takes_filter(level, column) &&
			    !may_split_groups(level->query, equality, column) &&
			    is_harmless(level, (Node *) proposal.clauses))
				proposals = lappend(proposals,
				                    memcpy(palloc(sizeof(Proposal)), &proposal, sizeof(Proposal)));
		}
	}
	return proposals;
}

static char *
describe(const Query *query, const List *proposals)
{
	StringInfoData text;
	const ListCell *cell;

	initStringInfo(&text);
	foreach (cell, proposals)
	{
		const Proposal *proposal = lfirst(cell);
		RangeTblEntry *rte = rt_fetch(proposal->column->varno, query->rtable);

		appendStringInfo(&text, "%s%s.%s%s", text.len > 0 ? ", " : "", rte->eref->aliasname,
		                 get_rte_attribute_name(rte, proposal->column->varattno),
		                 IsA(linitial(proposal->clauses), NullTest) ? " is not null" : "");
	}
	return text.data;
}

static bool
is_grouped(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_SUBQUERY &&
	       (rte->subquery->groupClause != NIL || rte->subquery->distinctClause != NIL);
}

/* The filters of a level stand or fall together: a further planning for each would not repay. */
static void
apply(QueryLevel *level)
{
	Regions *regions = regions_of_query(level->query);
	List *proposals = NIL;
	ListCell *cell;

	if (list_length(regions->conjuncts) > REGIONS_MOST_CONJUNCTS || statement_is_volatile(level) ||
	    statement_locks_rows(level))
		return;

	List *bounds = bounds_of(level, regions);

	foreach (cell, regions->all)
	{
		Facts facts = facts_for(regions, lfirst(cell), bounds);

		proposals = list_concat(proposals, proposals_for_region(level, regions, &facts));
	}
	if (proposals == NIL || !rewrite_accept(level, describe(level->query, proposals)))
		return;
	foreach (cell, proposals)
	{
		const Proposal *proposal = lfirst(cell);

		regions_filter_scan(regions, proposal->column->varno, proposal->clauses);
		if (is_grouped(rt_fetch(proposal->column->varno, level->query->rtable)))
			rewrite_trust_gain(level);
	}
}

/* The other estimators would count each filter twice, and so always prefer the rewritten form. */
static bool
might_apply(const QueryLevel *level)
{
	return query_has_join(level->query) &&
	       (cbo_estimator == ESTIMATOR_SKETCH || cbo_force_rewrites) && level_only_reads(level) &&
	       inference_has_prospects(level);
}

const Rewrite join_inference_rewrite = {.name = "join inference",
                                        .is_enabled = &cbo_join_inference,
                                        .might_apply = might_apply,
                                        .apply = apply};
