/* The tables that a plan reads: their partitions, and the age of their statistics. */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "explain/names.h"
#include "explain/tables.h"
#include "stats/freshness.h"
#include "trees/detail.h"

/* Text lists this many partitions by name. The other formats list all. */
#define MOST_NAMED_PARTITIONS 12

/* Of a table or a column; the worst and the oldest among the partitions that are read. */
typedef struct Age
{
	const char *column; /* NULL for the table itself */
	Freshness freshness;
	TimestampTz gathered_at; /* 0 if never */
} Age;

static bool
scans_a_table(const ExplainState *es, const TreeNode *node)
{
	return node->scanned != 0 && node->algorithm != NULL &&
	       rt_fetch(node->scanned, es->rtable)->rtekind == RTE_RELATION;
}

Relids
scanned_tables(const ExplainState *es, const List *nodes)
{
	Relids tables = NULL;
	ListCell *cell;

	foreach (cell, nodes)
		if (scans_a_table(es, lfirst(cell)))
			tables = bms_add_member(tables, parent_table(es, ((TreeNode *) lfirst(cell))->scanned));
	return tables;
}

List *
scanned_leaves(const ExplainState *es, const List *nodes, int index)
{
	List *leaves = NIL;
	ListCell *cell;

	foreach (cell, nodes)
	{
		const TreeNode *node = lfirst(cell);

		if (scans_a_table(es, node) && parent_table(es, node->scanned) == index)
			leaves = list_append_unique_oid(leaves, rt_fetch(node->scanned, es->rtable)->relid);
	}
	return leaves;
}

static void
include_in_age(Age *age, Freshness freshness, TimestampTz gathered_at)
{
	if (freshness.state > age->freshness.state)
		age->freshness = freshness;
	if (gathered_at != 0 && (age->gathered_at == 0 || gathered_at < age->gathered_at))
		age->gathered_at = gathered_at;
}

static void
include_leaf(List *ages, Oid leaf)
{
	TableFreshness freshness = freshness_of_table(leaf);
	const TableStats *table = stats_table(leaf);
	ListCell *cell;

	include_in_age(linitial(ages), freshness.table, freshness.stored.gathered_at);
	for_each_from (cell, ages, 1)
	{
		AttrNumber attnum = get_attnum(leaf, ((Age *) lfirst(cell))->column);
		const ColumnStats *column =
		    table != NULL && attnum > 0 ? stats_column(table, attnum) : NULL;

		if (attnum > 0 && attnum <= freshness.natts)
			include_in_age(lfirst(cell), freshness.columns[attnum - 1],
			               column != NULL ? column->gathered_at : 0);
	}
}

/* The table's own, and then one for each column that the statement reads. */
static List *
ages_of(const ExplainState *es, const RangeTblEntry *rte, const List *leaves)
{
	const Bitmapset *columns = compat_selected_columns(es->pstmt, rte);
	List *ages = list_make1(palloc0(sizeof(Age)));
	ListCell *cell;

	for (int bit = -FirstLowInvalidHeapAttributeNumber; (bit = bms_next_member(columns, bit)) >= 0;)
	{
		Age *age = palloc0(sizeof(Age));

		age->column =
		    get_attname(rte->relid, (AttrNumber) (bit + FirstLowInvalidHeapAttributeNumber), false);
		ages = lappend(ages, age);
	}
	stats_hold();
	PG_TRY();
	{
		foreach (cell, leaves)
		{
			CHECK_FOR_INTERRUPTS();
			include_leaf(ages, lfirst_oid(cell));
		}
	}
	PG_FINALLY();
	{
		stats_release();
	}
	PG_END_TRY();
	return ages;
}

static int64
seconds_since(TimestampTz time)
{
	return Max(GetCurrentTimestamp() - time, 0) / USECS_PER_SEC;
}

static char *
age_in_words(const Age *age)
{
	const char *reason = freshness_reason_text(age->freshness.reason);
	char *state =
	    psprintf(reason != NULL && age->freshness.state == FRESHNESS_STALE ? "%s (%s)" : "%s",
	             freshness_state_name(age->freshness.state), reason);
	int64 seconds = seconds_since(age->gathered_at);

	if (age->gathered_at == 0)
		return state;
	if (seconds < 2 * SECS_PER_MINUTE)
		return psprintf("%s, %d s old", state, (int) seconds);
	if (seconds < 2 * SECS_PER_HOUR)
		return psprintf("%s, %d min old", state, (int) (seconds / SECS_PER_MINUTE));
	if (seconds < 2 * SECS_PER_DAY)
		return psprintf("%s, %d h old", state, (int) (seconds / SECS_PER_HOUR));
	return psprintf("%s, %d days old", state, (int) (seconds / SECS_PER_DAY));
}

static List *
age_as_object(const Age *age)
{
	const char *reason = freshness_reason_text(age->freshness.reason);
	List *object = NIL;

	if (age->column != NULL)
		detail_add_string(&object, "Column", age->column, DETAIL_ALWAYS);
	detail_add_string(&object, "State", freshness_state_name(age->freshness.state), DETAIL_ALWAYS);
	if (reason != NULL)
		detail_add_string(&object, "Reason", reason, DETAIL_ALWAYS);
	if (age->gathered_at != 0)
		detail_add_number(&object, "Age Seconds", (double) seconds_since(age->gathered_at),
		                  DETAIL_COSTS);
	return object;
}

static void
add_ages(List *ages, List **object, List **lines)
{
	ListCell *cell;

	foreach (cell, ages)
	{
		Age age = *(Age *) lfirst(cell);
		const char *subject =
		    age.column != NULL ? psprintf("Column %s", quote_identifier(age.column)) : "Statistics";

		detail_add_object(object, "Statistics", age_as_object(&age), DETAIL_ALWAYS);
		detail_add_string(lines, psprintf("  %s", subject), age_in_words(&age),
		                  DETAIL_TEXT | DETAIL_COSTS);
	}
}

static void
add_partitions(const char *key, const List *partitions, List **object, List **lines)
{
	List *names = NIL;
	List *quoted = NIL;
	ListCell *cell;

	foreach (cell, partitions)
	{
		char *name = get_rel_name(lfirst_oid(cell));

		/* A pruned partition is not locked, and may be gone. */
		if (name == NULL)
			continue;
		names = lappend(names, name);
		if (list_length(quoted) < MOST_NAMED_PARTITIONS)
			quoted = lappend(quoted, pstrdup(quote_identifier(name)));
	}
	if (list_length(names) > list_length(quoted))
		quoted = lappend(quoted, "...");
	detail_add_items(object, key, names, DETAIL_ALWAYS);
	detail_add_string(
	    lines, psprintf("  %s", key),
	    names == NIL ? "0" : psprintf("%d (%s)", list_length(names), join_strings(quoted, ", ")),
	    DETAIL_TEXT);
}

static List *
pruned_partitions(Oid table, const List *kept)
{
	List *pruned = NIL;
	ListCell *cell;

	foreach (cell, list_difference_oid(find_all_inheritors(table, NoLock, NULL), kept))
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			pruned = lappend_oid(pruned, lfirst_oid(cell));
	return pruned;
}

static void
describe_table(const ExplainState *es, int index, const List *leaves, List **details)
{
	const RangeTblEntry *rte = rt_fetch(index, es->rtable);
	const char *name = real_name_of(es, index);
	const char *alias = alias_of(es, index);
	List *object = NIL;

	detail_add_string(&object, "Relation Name", name, DETAIL_ALWAYS);
	detail_add_string(&object, "Schema", schema_of(es, index), DETAIL_ALWAYS);
	detail_add_string(&object, "Alias", alias, DETAIL_ALWAYS);
	detail_add_string(details, "Table",
	                  psprintf(strcmp(name, alias) != 0 ? "%s %s" : "%s",
	                           quote_qualified_identifier(schema_of(es, index), name),
	                           quote_identifier(alias)),
	                  DETAIL_TEXT | (rte->relkind == RELKIND_PARTITIONED_TABLE ? 0 : DETAIL_COSTS));
	if (rte->relkind == RELKIND_PARTITIONED_TABLE)
	{
		add_partitions("Partitions Kept", leaves, &object, details);
		add_partitions("Partitions Pruned", pruned_partitions(rte->relid, leaves), &object,
		               details);
	}
	if (leaves != NIL && stats_available())
		add_ages(ages_of(es, rte, leaves), &object, details);
	detail_add_object(details, "Tables", object, DETAIL_STRUCTURED);
}

void
explain_tables(const ExplainState *es, TreeNode *tree, List **details)
{
	List *nodes = tree_nodes(tree);
	Relids tables = scanned_tables(es, nodes);

	for (int index = -1; (index = bms_next_member(tables, index)) >= 0;)
		describe_table(es, index, scanned_leaves(es, nodes, index), details);
}
