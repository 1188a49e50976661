/*
 * Tests necessary conditions of a match, for each table that cannot be extra: the level has the
 * table, the view has the columns that the level reads of it, and the level's filters lie within
 * the view's.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "compat.h"
#include "matview/screen.h"
#include "rewrite/columns.h"
#include "rewrite/comparisons.h"

/* Column numbers, or shapes of expressions, folded into a few words. May hold too much. */
#define SHAPE_WORDS 16
typedef uint64 ColumnSet;

#define COLUMN_BIT(attnum) ((ColumnSet) 1 << ((unsigned) (attnum) % 64))

/* The values that a filter lets pass. Strings are stood for by their hashes. */
typedef struct Range
{
	AttrNumber column;
	int64 low;
	int64 high;
} Range;

/* Columns that the view has only inside an expression. */
typedef struct Composite
{
	uint32 shape;
	ColumnSet columns;
} Composite;

typedef struct TableUse
{
	Oid relid;
	int varno;
	ColumnSet columns;
	ColumnSet filtered;
	ColumnSet filtered_otherwise; /* than by a range */
	List *ranges;
	List *composites;
} TableUse;

struct Supply
{
	List *tables;
	bool is_grouped;
};

struct Demand
{
	List *tables;
	bool merges_rows;
	uint64 shapes[SHAPE_WORDS];
};

typedef struct ColumnSearch
{
	int varno;
	bool skips_counts;
	ColumnSet found;
} ColumnSearch;

static bool
find_columns(Node *node, ColumnSearch *search)
{
	if (node == NULL || IsA(node, Query) ||
	    (search->skips_counts && IsA(node, Aggref) && ((Aggref *) node)->aggfnoid == F_COUNT_ANY))
		return false;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == 0 &&
	    ((Var *) node)->varno == search->varno)
		search->found |= COLUMN_BIT(((Var *) node)->varattno);
	return expression_tree_walker(node, find_columns, search);
}

/* count(*) can stand for the count of a column that is never null. */
static ColumnSet
columns_in(void *expression, const TableUse *table, bool skips_counts)
{
	ColumnSearch search = {table->varno, skips_counts, 0};

	find_columns(expression, &search);
	return search.found;
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
as_number(const Const *constant, Oid column_type, int64 *number)
{
	Oid type = constant->consttype;

	if (!(is_integer(type) && is_integer(column_type)) &&
	    !(type == column_type &&
	      (type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID)))
		return false;
	if (constant->constlen == sizeof(int64))
		*number = DatumGetInt64(constant->constvalue);
	else
		*number = type == INT2OID ? DatumGetInt16(constant->constvalue)
		                          : DatumGetInt32(constant->constvalue);
	return true;
}

/* Its ends are inclusive even where the filter's are not. */
static bool
parse_range(Node *conjunct, const TableUse *table, Range *range)
{
	Comparison test;
	int64 value;

	if (!comparison_parse(conjunct, &test) || test.is_list || test.column->varno != table->varno ||
	    !IsA(test.value, Const) || ((Const *) test.value)->constisnull)
		return false;

	const Const *constant = (Const *) test.value;
	int strategy = BTEqualStrategyNumber;

	if (get_opcode(test.opno) == F_TEXTEQ && test.collation == DEFAULT_COLLATION_OID)
		value = datum_image_hash(constant->constvalue, false, -1);
	else if (as_number(constant, test.column->vartype, &value))
		strategy = get_op_opfamily_strategy(
		    test.opno,
		    lookup_type_cache(test.column->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	else
		return false;
	if (strategy == 0)
		return false;
	if (test.column_side == 1)
		strategy = BTMaxStrategyNumber + 1 - strategy;
	*range =
	    (Range){test.column->varattno, strategy >= BTEqualStrategyNumber ? value : PG_INT64_MIN,
	            strategy <= BTEqualStrategyNumber ? value : PG_INT64_MAX};
	return true;
}

static TableUse *
describe_table(Oid relid, int varno, List *conjuncts)
{
	TableUse *table = palloc0(sizeof(TableUse));
	ListCell *cell;
	Range range;

	table->relid = relid;
	table->varno = varno;
	table->columns = table->filtered = columns_in(conjuncts, table, false);
	foreach (cell, conjuncts)
	{
		if (parse_range(lfirst(cell), table, &range))
			table->ranges =
			    lappend(table->ranges, memcpy(palloc(sizeof(range)), &range, sizeof(range)));
		else
			table->filtered_otherwise |= columns_in(lfirst(cell), table, false);
	}
	return table;
}

static void
add_output(TableUse *table, Node *expression)
{
	ColumnSet columns = columns_in(expression, table, false);

	if (columns == 0 || column_if_plain(expression) != NULL)
	{
		table->columns |= columns;
		return;
	}

	Composite *composite = palloc(sizeof(Composite));

	*composite = (Composite){shape_hash(expression), columns};
	table->composites = lappend(table->composites, composite);
}

static bool
add_aggregates(Node *node, TableUse *table)
{
	ListCell *cell;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, add_aggregates, table);
	foreach (cell, ((Aggref *) node)->args)
		add_output(table, (Node *) lfirst_node(TargetEntry, cell)->expr);
	add_output(table, (Node *) ((Aggref *) node)->aggfilter);
	return false;
}

Supply *
screen_describe_view(const Definition *definition, const JoinFacts *joins)
{
	Supply *supply = palloc0(sizeof(Supply));
	ListCell *cell;

	supply->is_grouped = definition->is_grouped;
	for (int i = 0; i < definition->ntables; i++)
	{
		if (joins->at_most_once[i] != 0)
			continue;

		TableUse *table = describe_table(definition->tables[i].relid, i + 1, definition->conjuncts);

		/* A join may go with an extra table, so only the table's own filters must be the level's.
		 */
		table->filtered = 0;
		foreach (cell, definition->conjuncts)
			if (definition_tables_in(lfirst(cell)) == TABLE_BIT(i) && compared_column(lfirst(cell)))
				table->filtered |= columns_in(lfirst(cell), table, false);
		for (int other = 0; other < definition->ntables; other++)
			table->columns |= columns_in(definition->tables[other].on, table, false);
		foreach (cell, list_concat_copy(definition->columns, definition->loose_columns))
			add_output(table, (Node *) lfirst_node(TargetEntry, cell)->expr);
		foreach (cell, definition->totals)
			add_output(table, (Node *) lfirst_node(TargetEntry, cell)->expr);
		add_aggregates((Node *) definition->totals, table);
		supply->tables = lappend(supply->tables, table);
	}
	return supply;
}

static bool
add_shapes(Node *node, Demand *demand)
{
	if (node == NULL || IsA(node, Query) || IsA(node, Var) || IsA(node, Const))
		return false;
	if (!IsA(node, List) && !IsA(node, TargetEntry))
	{
		uint32 shape = shape_hash(node);

		demand->shapes[(shape / 64) % SHAPE_WORDS] |= COLUMN_BIT(shape);
	}
	return expression_tree_walker(node, add_shapes, demand);
}

Demand *
screen_describe_level(const QueryBlock *block)
{
	Demand *demand = palloc0(sizeof(Demand));
	List *outputs =
	    list_make3(block->query->targetList, block->having, compat_group_expressions(block->query));
	ListCell *cell;

	demand->merges_rows = block_is_grouped(block) || block->query->distinctClause != NIL;
	add_shapes((Node *) list_make2(outputs, block->conjuncts), demand);
	foreach (cell, block->items)
	{
		const BlockItem *item = lfirst(cell);

		add_shapes((Node *) item->on, demand);
		if (item->table == NULL)
			continue;

		TableUse *table = describe_table(item->table->relid, item->relid, block->conjuncts);

		table->columns |= columns_in(outputs, table, true);
		demand->tables = lappend(demand->tables, table);
	}
	return demand;
}

static bool
has_range_within(const TableUse *asked, const Range *range)
{
	bool is_above = range->low == PG_INT64_MIN;
	bool is_below = range->high == PG_INT64_MAX;
	ListCell *cell;

	foreach (cell, asked->ranges)
	{
		const Range *own = lfirst(cell);

		is_above |= own->column == range->column && own->low >= range->low;
		is_below |= own->column == range->column && own->high <= range->high;
	}
	return (is_above && is_below) || (asked->filtered_otherwise & COLUMN_BIT(range->column));
}

static bool
table_passes(const TableUse *held, const TableUse *asked, const Demand *demand)
{
	ColumnSet available = held->columns;
	ListCell *cell;

	if (held->relid != asked->relid || (held->filtered & ~asked->filtered) != 0)
		return false;
	foreach (cell, held->ranges)
		if (!has_range_within(asked, lfirst(cell)))
			return false;
	foreach (cell, held->composites)
	{
		const Composite *composite = lfirst(cell);

		if (demand->shapes[(composite->shape / 64) % SHAPE_WORDS] & COLUMN_BIT(composite->shape))
			available |= composite->columns;
	}
	return (asked->columns & ~available) == 0;
}

bool
screen_passes(const Supply *supply, const Demand *demand)
{
	ListCell *held;
	ListCell *asked;

	if (supply->is_grouped && !demand->merges_rows)
		return false;
	foreach (held, supply->tables)
	{
		bool passes = false;

		foreach (asked, demand->tables)
			passes = passes || table_passes(lfirst(held), lfirst(asked), demand);
		if (!passes)
			return false;
	}
	return true;
}
