/* Matches the equalities of a join to unique indexes and foreign keys. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "rewrite/key_joins.h"
#include "rewrite/sublinks.h"

/* Does the entry read all the rows that the table's keys cover, and no others? */
static bool
reads_whole_table(const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_RELATION || rte->tablesample != NULL || rte->securityQuals != NIL)
		return false;
	if (rte->relkind == RELKIND_PARTITIONED_TABLE)
		return rte->inh;
	return (rte->relkind == RELKIND_RELATION || rte->relkind == RELKIND_MATVIEW) &&
	       (!rte->inh || !has_subclass(rte->relid));
}

static bool
is_deterministic(Oid collation)
{
	return !OidIsValid(collation) || get_collation_isdeterministic(collation);
}

static bool
agree_on_equality(Oid collation, Oid other)
{
	return collation == other || (is_deterministic(collation) && is_deterministic(other));
}

static bool
compares(const Conjunct *conjunct, const KeyJoin *join, AttrNumber source, AttrNumber partner)
{
	int side = regions_side_of(conjunct, join->source);

	return side >= 0 && conjunct->sides[side]->varattno == source &&
	       conjunct->sides[1 - side]->varno == join->partner &&
	       conjunct->sides[1 - side]->varattno == partner;
}

static KeyJoin *
new_join(const Conjunct *first, int side)
{
	KeyJoin *join = palloc0(sizeof(KeyJoin));

	join->source = first->sides[side]->varno;
	join->partner = first->sides[1 - side]->varno;
	return join;
}

static bool
match_index_column(KeyJoin *join, const Region *region, HeapTuple tuple, int column)
{
	const FormData_pg_index *index = (Form_pg_index) GETSTRUCT(tuple);
	AttrNumber attnum = index->indkey.values[column];
	Oid family = get_opclass_family(get_index_column_opclass(index->indexrelid, column + 1));
	bool is_null;
	const oidvector *collations = (oidvector *) DatumGetPointer(
	    SysCacheGetAttr(INDEXRELID, tuple, Anum_pg_index_indcollation, &is_null));
	ListCell *cell;

	foreach (cell, region->conjuncts)
	{
		Conjunct *conjunct = lfirst(cell);
		const OpExpr *op = (OpExpr *) conjunct->clause;

		if (compares(conjunct, join, attnum, attnum) &&
		    list_member_oid(get_mergejoin_opfamilies(op->opno), family) &&
		    agree_on_equality(op->inputcollid, collations->values[column]))
		{
			/* An index may list a column twice. */
			join->equalities = list_append_unique_ptr(join->equalities, conjunct);
			return true;
		}
	}
	return false;
}

static KeyJoin *
match_index(Oid oid, const Conjunct *first, int side)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(oid));

	if (!HeapTupleIsValid(tuple))
		return NULL;

	const FormData_pg_index *index = (Form_pg_index) GETSTRUCT(tuple);
	KeyJoin *join = NULL;

	/* An index with indcheckxmin may not cover what an old snapshot sees. */
	if (index->indisunique && index->indimmediate && index->indisvalid && !index->indcheckxmin &&
	    index->indkey.values[0] == first->sides[side]->varattno &&
	    heap_attisnull(tuple, Anum_pg_index_indpred, NULL))
		join = new_join(first, side);
	for (int column = 0; join != NULL && column < index->indnkeyatts; column++)
		if (!match_index_column(join, first->region, tuple, column))
			join = NULL;
	ReleaseSysCache(tuple);
	return join;
}

KeyJoin *
key_join_to_itself(const Regions *regions, const Conjunct *first, int side)
{
	const RangeTblEntry *source = rt_fetch(first->sides[side]->varno, regions->rtable);
	const RangeTblEntry *partner = rt_fetch(first->sides[1 - side]->varno, regions->rtable);
	KeyJoin *join = NULL;
	ListCell *cell;

	if (source->relid != partner->relid || first->sides[0]->varattno != first->sides[1]->varattno ||
	    !reads_whole_table(source) || !reads_whole_table(partner))
		return NULL;

	Relation table = table_open(source->relid, NoLock);

	foreach (cell, RelationGetIndexList(table))
	{
		if (join == NULL)
			join = match_index(lfirst_oid(cell), first, side);
	}
	table_close(table, NoLock);
	return join;
}

/*
 * The key's own operator takes the referenced column first. Its unique index may have any
 * collation, and so may hold two values that a nondeterministic one takes for the same.
 */
static bool
match_foreign_column(KeyJoin *join, const Region *region, int column)
{
	const ForeignKeyCacheInfo *key = join->foreign_key;
	Oid equals = key->conpfeqop[column];
	ListCell *cell;

	foreach (cell, region->conjuncts)
	{
		Conjunct *conjunct = lfirst(cell);
		const OpExpr *op = (OpExpr *) conjunct->clause;

		if (compares(conjunct, join, key->conkey[column], key->confkey[column]) &&
		    op->opno ==
		        (regions_side_of(conjunct, join->partner) == 0 ? equals : get_commutator(equals)) &&
		    get_mergejoin_opfamilies(equals) != NIL &&
		    op_volatile(equals) == PROVOLATILE_IMMUTABLE && is_deterministic(op->inputcollid) &&
		    is_deterministic(conjunct->sides[0]->varcollid) &&
		    is_deterministic(conjunct->sides[1]->varcollid))
		{
			join->equalities = lappend(join->equalities, conjunct);
			return true;
		}
	}
	return false;
}

static List *
foreign_keys_between(Oid source, Oid partner)
{
	Relation table = table_open(source, NoLock);
	List *keys = NIL;
	ListCell *cell;

	/* Copies, since any catalog access may free the list. */
	foreach (cell, RelationGetFKeyList(table))
		if (lfirst_node(ForeignKeyCacheInfo, cell)->confrelid == partner)
			keys = lappend(keys, copyObjectImpl(lfirst(cell)));
	table_close(table, NoLock);
	return keys;
}

List *
key_joins_by_foreign_key(const Regions *regions, const Conjunct *first, int side)
{
	const RangeTblEntry *source = rt_fetch(first->sides[side]->varno, regions->rtable);
	const RangeTblEntry *partner = rt_fetch(first->sides[1 - side]->varno, regions->rtable);
	List *joins = NIL;
	ListCell *cell;

	if (!reads_whole_table(source) || !reads_whole_table(partner))
		return NIL;
	foreach (cell, foreign_keys_between(source->relid, partner->relid))
	{
		ForeignKeyCacheInfo *key = lfirst(cell);
		KeyJoin *join = new_join(first, side);
		bool matches = compares(first, join, key->conkey[0], key->confkey[0]);

		join->foreign_key = key;
		for (int column = 0; matches && column < key->nkeys; column++)
			matches = match_foreign_column(join, first->region, column);
		if (matches)
			joins = lappend(joins, join);
	}
	return joins;
}

bool
key_join_consists_of(const KeyJoin *join, const List *clauses)
{
	List *others = list_copy(clauses);
	ListCell *cell;

	foreach (cell, join->equalities)
		others = list_delete_ptr(others, ((Conjunct *) lfirst(cell))->clause);
	return others == NIL && list_length(clauses) == list_length(join->equalities);
}

List *
key_join_null_tests(const KeyJoin *join)
{
	List *tests = NIL;
	ListCell *cell;

	foreach (cell, join->equalities)
	{
		const Conjunct *equality = lfirst(cell);
		Var *key = equality->sides[regions_side_of(equality, join->source)];

		tests = lappend(tests, make_null_test((Node *) key, IS_NOT_NULL));
	}
	return tests;
}

static bool
lists_table(const List *rtable, int first, Oid relid)
{
	const ListCell *cell;

	for_each_from (cell, rtable, first)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_RELATION && rte->relid == relid)
			return true;
	}
	return false;
}

bool
key_join_is_possible(const List *rtable)
{
	bool is_possible = false;
	const ListCell *cell;
	const ListCell *key;

	foreach (cell, rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind != RTE_RELATION || is_possible)
			continue;
		is_possible = lists_table(rtable, foreach_current_index(cell) + 1, rte->relid);

		Relation table = table_open(rte->relid, NoLock);

		foreach (key, RelationGetFKeyList(table))
			is_possible |= lists_table(rtable, 0, lfirst_node(ForeignKeyCacheInfo, key)->confrelid);
		table_close(table, NoLock);
	}
	return is_possible;
}
