/* What EXPLAIN (CBO) calls tables and nodes. */
#include "postgres.h"

#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "explain/names.h"

char *
alias_of(const ExplainState *es, int index)
{
	char *alias = list_nth(es->rtable_names, index - 1);

	return alias != NULL ? alias : rt_fetch(index, es->rtable)->eref->aliasname;
}

List *
aliases_of(const ExplainState *es, Relids relids)
{
	List *aliases = NIL;
	int index = -1;

	while ((index = bms_next_member(relids, index)) >= 0)
		aliases = lappend(aliases, alias_of(es, index));
	return aliases;
}

const char *
real_name_of(const ExplainState *es, int index)
{
	const RangeTblEntry *rte = rt_fetch(index, es->rtable);

	if (rte->rtekind == RTE_RELATION)
		return get_rel_name(rte->relid);
	return rte->rtekind == RTE_CTE ? rte->ctename : NULL;
}

const char *
schema_of(const ExplainState *es, int index)
{
	const RangeTblEntry *rte = rt_fetch(index, es->rtable);

	if (!es->verbose || rte->rtekind != RTE_RELATION)
		return NULL;
	return get_namespace_name_or_temp(get_rel_namespace(rte->relid));
}

int
parent_table(const ExplainState *es, int index)
{
	const List *members = es->pstmt->appendRelations;

	/* Members follow their parents in the list. */
	for (int i = list_length(members) - 1; i >= 0; i--)
	{
		const AppendRelInfo *member = list_nth(members, i);

		if ((int) member->child_relid == index && OidIsValid(member->parent_reloid))
			index = (int) member->parent_relid;
	}
	return index;
}

char *
join_strings(const List *strings, const char *separator)
{
	StringInfo text = makeStringInfo();
	ListCell *cell;

	foreach (cell, strings)
		appendStringInfo(text, "%s%s", foreach_current_index(cell) > 0 ? separator : "",
		                 (const char *) lfirst(cell));
	return text->data;
}

char *
text_aliases(const ExplainState *es, Relids relids)
{
	List *aliases = aliases_of(es, relids);
	ListCell *cell;

	foreach (cell, aliases)
		lfirst(cell) = pstrdup(quote_identifier(lfirst(cell)));
	return join_strings(aliases, ", ");
}

static void
add_scanned_table(StringInfo title, const ExplainState *es, int index)
{
	const char *schema = schema_of(es, index);
	const char *name = real_name_of(es, index);
	const char *alias = alias_of(es, index);

	if (name != NULL)
		appendStringInfo(title, " %s", quote_qualified_identifier(schema, name));
	if (name == NULL || strcmp(name, alias) != 0)
		appendStringInfo(title, " %s", quote_identifier(alias));
}

char *
node_title(const ExplainState *es, const TreeNode *node)
{
	StringInfo title = makeStringInfo();

	if (node->subplan != NULL)
		appendStringInfo(title, "%s: ", node->subplan);
	if (node->join_type != NULL)
		appendStringInfo(title, "%s ", node->join_type);
	appendStringInfoString(title, node->operation);
	if (node->scanned != 0)
		add_scanned_table(title, es, node->scanned);
	else if (!bms_is_empty(node->relids) && (node->join_type != NULL || node->inputs == NIL))
		appendStringInfo(title, " %s", text_aliases(es, node->relids));
	if (node->algorithm != NULL)
		appendStringInfo(title, " [%s%s]", node->is_parallel ? "parallel " : "", node->algorithm);
	return title->data;
}
