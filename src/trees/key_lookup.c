/*
 * Recognizes a join that fetches one row of each table, and so cannot run past its estimates.
 *
 * A table is fixed if each column of its primary key equals a constant, a parameter or a column of
 * a fixed table. This is asked before planning, and only to spare work: no answer depends on it.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "trees/key_lookup.h"

/* A bit for each entry of the range table. Bit 0 stands for constants and parameters. */
typedef uint64 Entries;

#define ENTRY(index) ((Entries) 1 << (index))
#define CONSTANTS ENTRY(0)
#define MOST_ENTRIES 63
#define MOST_BINDINGS 32

/* A column that has one value for each row of "source". */
typedef struct Binding
{
	const Var *column;
	Entries source;
} Binding;

typedef struct Bindings
{
	int count;
	Binding items[MOST_BINDINGS];
} Bindings;

/* 0 if the value is none of the three. */
static Entries
source_of(const Node *value)
{
	if (IsA(value, Var))
		return ((const Var *) value)->varlevelsup == 0 ? ENTRY(((const Var *) value)->varno) : 0;
	return IsA(value, Const) || IsA(value, Param) ? CONSTANTS : 0;
}

static void
add_binding(Bindings *bindings, const Node *column, Node *value, Entries restricted)
{
	Entries source = source_of(strip_implicit_coercions(value));

	if (IsA(column, RelabelType))
		column = (const Node *) ((const RelabelType *) column)->arg;
	if (source != 0 && (source_of(column) & restricted) != 0 && bindings->count < MOST_BINDINGS)
		bindings->items[bindings->count++] = (Binding){(const Var *) column, source};
}

static void
read_condition(Bindings *bindings, const Node *condition, Entries restricted)
{
	const OpExpr *test = (const OpExpr *) condition;
	ListCell *cell;

	check_stack_depth();
	if (is_andclause(condition))
		foreach (cell, ((const BoolExpr *) condition)->args)
			read_condition(bindings, lfirst(cell), restricted);
	else if (is_opclause(test) && list_length(test->args) == 2 &&
	         get_oprrest(test->opno) == F_EQSEL)
	{
		add_binding(bindings, linitial(test->args), lsecond(test->args), restricted);
		add_binding(bindings, lsecond(test->args), linitial(test->args), restricted);
	}
}

/* Returns its entries. An outer join's condition does not restrict a side that it preserves. */
static Entries
read_from_item(Bindings *bindings, const Node *item)
{
	if (IsA(item, RangeTblRef))
		return ENTRY(((const RangeTblRef *) item)->rtindex);
	if (!IsA(item, JoinExpr))
		return 0;

	const JoinExpr *join = (const JoinExpr *) item;
	Entries left = read_from_item(bindings, join->larg);
	Entries right = read_from_item(bindings, join->rarg);
	bool is_inner = join->jointype == JOIN_INNER;

	read_condition(bindings, join->quals,
	               (is_inner || join->jointype == JOIN_RIGHT ? left : 0) |
	                   (is_inner || join->jointype == JOIN_LEFT ? right : 0));
	return left | right;
}

/* The key of a table with children, unless they are partitions, is not theirs. */
static bool
holds_primary_key(const RangeTblEntry *rte, const Bitmapset *columns)
{
	Relation table = RelationIdGetRelation(rte->relid);

	if (table == NULL)
		return false;

	Bitmapset *key = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_PRIMARY_KEY);
	bool has_children = table->rd_rel->relkind == RELKIND_RELATION && table->rd_rel->relhassubclass;

	RelationClose(table);
	return key != NULL && !has_children && bms_is_subset(key, columns);
}

static bool
is_fixed_by(const Query *query, int index, const Bindings *bindings, Entries fixed)
{
	const RangeTblEntry *rte = rt_fetch(index, query->rtable);
	Bitmapset *columns = NULL;

	for (const Binding *item = bindings->items; item < bindings->items + bindings->count; item++)
		if (item->column->varno == index && (item->source & fixed) != 0)
			columns = bms_add_member(columns,
			                         item->column->varattno - FirstLowInvalidHeapAttributeNumber);
	return columns != NULL && rte->rtekind == RTE_RELATION && holds_primary_key(rte, columns);
}

bool
is_lookup_by_keys(const Query *query)
{
	Bindings bindings;
	Entries tables = 0;
	Entries fixed = CONSTANTS;
	ListCell *cell;

	if (query->hasSubLinks || query->cteList != NIL || list_length(query->rtable) > MOST_ENTRIES)
		return false;
	bindings.count = 0;
	foreach (cell, query->jointree->fromlist)
		tables |= read_from_item(&bindings, lfirst(cell));
	read_condition(&bindings, query->jointree->quals, tables);
	for (Entries before = 0; fixed != before && (tables & ~fixed) != 0;)
	{
		before = fixed;
		for (int index = 1; index <= list_length(query->rtable); index++)
			if ((tables & ~fixed & ENTRY(index)) != 0 &&
			    is_fixed_by(query, index, &bindings, fixed))
				fixed |= ENTRY(index);
	}
	return tables != 0 && (tables & ~fixed) == 0;
}
