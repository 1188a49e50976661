/*
 * What hints demand of a join tree. Each rule looks at one join's two sets alone, so the best tree
 * of a set still serves in every tree above it.
 */
#include "search/directives.h"

void
directives_add(Directives *directives, Directive directive)
{
	directives->named = relset_union(directives->named, directive.set);
	if (directive.kind == DIRECTIVE_BUILD && relset_count(directive.set) == 1)
		directives->built_rels = relset_union(directives->built_rels, directive.set);
	else
		directives->others[directives->count++] = directive;
}

static bool
is_built(const Directives *directives, RelSet input)
{
	if (relset_is_subset(input, directives->built_rels) && relset_count(input) == 1)
		return true;
	for (int i = 0; i < directives->count; i++)
		if (directives->others[i].kind == DIRECTIVE_BUILD &&
		    relset_equal(directives->others[i].set, input))
			return true;
	return false;
}

static bool
is_streamed(const Directives *directives, RelSet input, RelSet other)
{
	for (int i = 0; i < directives->count; i++)
		if (directives->others[i].kind == DIRECTIVE_STREAM &&
		    relset_overlaps(directives->others[i].set, input) &&
		    !relset_overlaps(directives->others[i].set, other))
			return true;
	return false;
}

bool
directives_allow_pair(const Directives *directives, RelSet a, RelSet b)
{
	RelSet both = relset_union(a, b);

	for (int i = 0; i < directives->count; i++)
	{
		RelSet set = directives->others[i].set;

		if (directives->others[i].kind != DIRECTIVE_STREAM && relset_overlaps(set, both) &&
		    !relset_is_subset(both, set) && !relset_is_subset(set, a) && !relset_is_subset(set, b))
			return false;
	}
	return !is_built(directives, a) || !is_built(directives, b);
}

DirectiveKind
directives_role(const Directives *directives, RelSet input, RelSet other)
{
	if (is_built(directives, input))
		return DIRECTIVE_BUILD;
	return is_streamed(directives, input, other) ? DIRECTIVE_STREAM : DIRECTIVE_TOGETHER;
}

bool
directives_allow_join(const Directives *directives, RelSet outer, RelSet inner, bool is_hash_join)
{
	return !is_built(directives, outer) && (is_hash_join || !is_built(directives, inner)) &&
	       !is_streamed(directives, inner, outer) &&
	       directives_allow_pair(directives, outer, inner);
}
