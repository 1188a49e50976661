/*
 * Finds the tables that hints name.
 *
 * Rewrites and the planner copy range table entries, renumber them and move them between query
 * levels. So each gets a tag that its copies keep, in a field that only a join's entry uses.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "hints/names.h"
#include "trees/query_levels.h"

typedef struct Level
{
	const Query *query;
	const Query *parent;
	int depth;
	int location; /* in the text, of the first of its own expressions; -1 if it has none */
	Bitmapset *members;
} Level;

struct QueryNames
{
	List *levels; /* inner ones first */
	List *relations;
	int last_tag;
};

int
names_tag_of(const RangeTblEntry *rte)
{
	return rte != NULL && rte->rtekind != RTE_JOIN ? rte->joinmergedcols : 0;
}

static const Bitmapset *
members_of_query(const QueryNames *names, const Query *query)
{
	for (int i = list_length(names->levels) - 1; i >= 0; i--)
		if (((Level *) list_nth(names->levels, i))->query == query)
			return ((Level *) list_nth(names->levels, i))->members;
	return NULL;
}

/* The query that an entry reads, or NULL. */
static const Query *
query_behind(const QueryLevel *level, const RangeTblEntry *rte)
{
	ListCell *cell;

	if (rte->rtekind != RTE_CTE)
		return rte->rtekind == RTE_SUBQUERY ? rte->subquery : NULL;
	for (Index up = 0; up < rte->ctelevelsup && level->parent != NULL; up++)
		level = level->parent;
	foreach (cell, level->query->cteList)
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) == 0)
			return (Query *) lfirst_node(CommonTableExpr, cell)->ctequery;
	return NULL;
}

static void
add_name(QueryNames *names, const char *name, int depth, int tag, const Bitmapset *members)
{
	NamedRelation *relation = palloc(sizeof(NamedRelation));

	*relation = (NamedRelation){pstrdup(name), depth, tag, bms_copy(members)};
	names->relations = lappend(names->relations, relation);
}

static int
depth_of(const QueryLevel *level)
{
	int depth = 0;

	while ((level = level->parent) != NULL)
		depth++;
	return depth;
}

static Bitmapset *
name_entry(QueryNames *names, const QueryLevel *level, int index)
{
	const RangeTblEntry *rte = rt_fetch(index, level->query->rtable);
	const Query *behind = query_behind(level, rte);
	Bitmapset *members = bms_add_member(
	    behind != NULL ? bms_copy(members_of_query(names, behind)) : NULL, names_tag_of(rte));

	add_name(names, rte->eref->aliasname, depth_of(level), names_tag_of(rte), members);
	return members;
}

/* Returns the tags under the node. "any_tag" receives one of this level's own. */
static Bitmapset *
name_join_tree(QueryNames *names, const QueryLevel *level, const Node *node, int *any_tag)
{
	Bitmapset *members = NULL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		int index = ((const RangeTblRef *) node)->rtindex;

		*any_tag = names_tag_of(rt_fetch(index, level->query->rtable));
		return name_entry(names, level, index);
	}

	const JoinExpr *join = IsA(node, JoinExpr) ? (const JoinExpr *) node : NULL;
	List *items =
	    join != NULL ? list_make2(join->larg, join->rarg) : ((const FromExpr *) node)->fromlist;

	foreach (cell, items)
		members = bms_join(members, name_join_tree(names, level, lfirst(cell), any_tag));
	if (join != NULL && join->alias != NULL)
		add_name(names, join->alias->aliasname, depth_of(level), *any_tag, members);
	return members;
}

static int
first_location(const Query *query)
{
	List *expressions = list_concat_copy(query->targetList, compat_group_expressions(query));
	int first = -1;
	ListCell *cell;

	if (query->jointree != NULL)
		expressions = lappend(expressions, query->jointree->quals);
	foreach (cell, expressions)
	{
		int location = exprLocation(lfirst(cell));

		if (location >= 0 && (first < 0 || location < first))
			first = location;
	}
	return first;
}

static void
name_level(QueryLevel *level, void *context)
{
	QueryNames *names = context;
	Query *query = level->query;
	Level *named = palloc(sizeof(Level));
	Bitmapset *joined = NULL;
	int any_tag = 0;
	ListCell *cell;

	*named = (Level){query, level->parent != NULL ? level->parent->query : NULL, depth_of(level),
	                 first_location(query), NULL};
	foreach (cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_JOIN)
			continue;
		rte->joinmergedcols = ++names->last_tag;
		named->members = bms_add_member(named->members, names->last_tag);
	}
	for (int i = list_length(names->levels) - 1; i >= 0; i--)
	{
		const Level *earlier = list_nth(names->levels, i);

		if (earlier->depth <= named->depth)
			break;
		if (earlier->parent == query)
			named->members = bms_add_members(named->members, earlier->members);
	}
	if (query->jointree != NULL)
		joined = name_join_tree(names, level, (Node *) query->jointree, &any_tag);

	/* The planner joins MERGE's target to its source. */
	if (query->commandType == CMD_MERGE &&
	    !bms_is_member(names_tag_of(rt_fetch(query->resultRelation, query->rtable)), joined))
		name_entry(names, level, query->resultRelation);
	names->levels = lappend(names->levels, named);
}

QueryNames *
names_collect(Query *query)
{
	QueryNames *names = palloc0(sizeof(QueryNames));

	visit_query_levels(&(QueryLevel){.query = query}, name_level, names);
	return names;
}

int
names_location(const QueryNames *names)
{
	int location = -1;
	ListCell *cell;

	foreach (cell, names->levels)
		location = Max(location, ((Level *) lfirst(cell))->location);
	return location;
}

/* Of the SELECTs between the comment and the end of its parentheses, the first outermost one. */
const Bitmapset *
names_scope(const QueryNames *names, const HintComment *comment)
{
	const Level *best = NULL;
	ListCell *cell;

	if (comment == NULL || !comment->follows_select)
		return NULL;
	foreach (cell, names->levels)
	{
		const Level *level = lfirst(cell);

		if (level->query->commandType != CMD_SELECT || level->query->setOperations != NULL ||
		    level->location < (int) comment->end || level->location > (int) comment->scope_end)
			continue;
		if (best == NULL || level->depth < best->depth ||
		    (level->depth == best->depth && level->location < best->location))
			best = level;
	}
	return best != NULL ? best->members : NULL;
}

int
names_find(const QueryNames *names, const Bitmapset *scope, const char *name,
           const NamedRelation **found)
{
	int count = 0;
	ListCell *cell;

	foreach (cell, names->relations)
	{
		const NamedRelation *relation = lfirst(cell);

		if (strcmp(relation->name, name) != 0 ||
		    (scope != NULL && !bms_is_member(relation->tag, scope)))
			continue;
		if (count == 0 || relation->depth < (*found)->depth)
		{
			*found = relation;
			count = 0;
		}
		count += relation->depth == (*found)->depth;
	}
	return count;
}

List *
names_for_hints(const Query *query)
{
	const QueryNames *names = names_collect(copyObjectImpl(query));
	List *usable = NIL;
	ListCell *cell;

	foreach (cell, names->relations)
	{
		const NamedRelation *relation = lfirst(cell);
		const NamedRelation *found = NULL;

		CHECK_FOR_INTERRUPTS();
		if (names_find(names, NULL, relation->name, &found) == 1 && found == relation)
			usable = lappend(usable, makeString(pstrdup(relation->name)));
	}
	return usable;
}

bool
names_locate(PlannerInfo *root, const NamedRelation *relation, Relids *relids)
{
	bool is_here = false;

	*relids = NULL;
	for (int relid = 1; relid < root->simple_rel_array_size; relid++)
	{
		int tag = names_tag_of(root->simple_rte_array[relid]);

		is_here |= tag == relation->tag;
		if (bms_is_member(tag, relation->members) && bms_is_member(relid, root->all_baserels))
			*relids = bms_add_member(*relids, relid);
	}
	return is_here;
}
