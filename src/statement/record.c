/* Takes notes while the planner runs, and then restates them in terms of the finished plan. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/hsearch.h"

#include "statement/decisions.h"
#include "statement/record.h"
#include "trees/detail.h"

typedef enum NoteKind
{
	NOTE_DISCARDED,
	NOTE_SEARCH,
	NOTE_ESTIMATE,
	NOTE_ASIDE,
	NOTE_REWRITE,
	NOTE_HINT,
	NOTE_UNUSED_VIEW,
	NOTE_WARNING
} NoteKind;

typedef struct Note
{
	NoteKind kind;
	PlannerInfo *root; /* the query level that relids belong to, or NULL */
	Relids relids;
	char *text;
	char *detail;
	double rows;
	SearchNote search;
	HintNote hint;
} Note;

struct Recording
{
	Recording *outer;
	MemoryContext memory;
	int planner_depth;
	bool wants_reasons;
	List *notes;
};

/*
 * The flat range table holds shallow copies of the entries of all query levels, so the address of
 * an entry's eref finds its copy.
 */
typedef struct FlatEntry
{
	const Alias *eref;
	int index;
} FlatEntry;

static Recording *current = NULL;

Recording *
record_start(MemoryContext memory, bool wants_reasons)
{
	Recording *recording = palloc0(sizeof(Recording));

	recording->outer = current;
	recording->memory = memory;
	recording->wants_reasons = wants_reasons;
	current = recording;
	return recording;
}

void
record_stop(Recording *recording)
{
	current = recording->outer;
}

void
record_planner_enter(void)
{
	if (current != NULL)
		current->planner_depth++;
}

void
record_planner_leave(void)
{
	if (current != NULL)
		current->planner_depth--;
}

bool
record_is_started(void)
{
	return current != NULL;
}

bool
record_is_active(void)
{
	return current != NULL && current->planner_depth == 1;
}

bool
record_wants_reasons(void)
{
	return record_is_active() && current->wants_reasons;
}

static Note *
add_note(NoteKind kind, PlannerInfo *root, Relids relids, const char *text)
{
	MemoryContext caller = MemoryContextSwitchTo(current->memory);
	Note *note = palloc0(sizeof(Note));

	note->kind = kind;
	note->root = root;
	note->relids = bms_copy(relids);
	note->text = pstrdup(text);
	current->notes = lappend(current->notes, note);
	MemoryContextSwitchTo(caller);
	return note;
}

void
record_search(PlannerInfo *root, const SearchNote *note)
{
	if (!record_is_active())
		return;

	Note *added = add_note(NOTE_SEARCH, root, note->relids, note->strategy);

	added->search = *note;
	if (note->runner_up != NULL)
		added->search.runner_up = MemoryContextStrdup(current->memory, note->runner_up);
}

void
record_estimate(PlannerInfo *root, const RelOptInfo *rel, const char *source)
{
	if (record_is_active())
		add_note(NOTE_ESTIMATE, root, rel->relids, source)->rows = rel->rows;
}

/* Belongs to the relation's latest estimate. */
void
record_arithmetic(PlannerInfo *root, const RelOptInfo *rel, const char *arithmetic)
{
	if (!record_is_active() || arithmetic == NULL)
		return;
	for (int i = list_length(current->notes) - 1; i >= 0; i--)
	{
		Note *note = list_nth(current->notes, i);

		if (note->kind == NOTE_ESTIMATE && note->root == root &&
		    bms_equal(note->relids, rel->relids))
		{
			note->detail = MemoryContextStrdup(current->memory, arithmetic);
			return;
		}
	}
}

void
record_hint(const HintNote *hint)
{
	if (!record_is_active())
		return;

	Note *note = add_note(NOTE_HINT, NULL, NULL, hint->text);

	note->hint = *hint;
	note->hint.text = note->text;
	if (hint->unused_reason != NULL)
		note->hint.unused_reason = MemoryContextStrdup(current->memory, hint->unused_reason);
}

void
record_warning(const char *message)
{
	if (record_is_active())
		add_note(NOTE_WARNING, NULL, NULL, message);
}

void
record_rewrite(const char *name, const char *detail)
{
	if (!record_is_active())
		return;

	Note *note = add_note(NOTE_REWRITE, NULL, NULL, name);

	if (detail != NULL)
		note->detail = MemoryContextStrdup(current->memory, detail);
}

void
record_unused_view(const char *name, const char *reason)
{
	if (record_is_active())
		add_note(NOTE_UNUSED_VIEW, NULL, NULL, name)->detail =
		    MemoryContextStrdup(current->memory, reason);
}

void
record_stood_aside(PlannerInfo *root, Relids relids, const char *reason)
{
	if (record_is_active())
		add_note(NOTE_ASIDE, root, relids, reason);
}

RecordMark
record_mark(void)
{
	return record_is_active() ? list_length(current->notes) : 0;
}

void
record_discard(RecordMark from, RecordMark to)
{
	if (!record_is_active())
		return;
	for (int i = from; i < to; i++)
	{
		Note *note = list_nth(current->notes, i);

		/* A warning is given once, and holds for every attempt. */
		if (note->kind != NOTE_WARNING)
			note->kind = NOTE_DISCARDED;
	}
}

static HTAB *
index_flat_entries(const PlannedStmt *plan)
{
	HASHCTL control = {
	    .keysize = sizeof(Alias *), .entrysize = sizeof(FlatEntry), .hcxt = CurrentMemoryContext};
	HTAB *entries = hash_create("pg_cbo range table", list_length(plan->rtable) + 1, &control,
	                            HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	ListCell *cell;

	foreach (cell, plan->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);
		FlatEntry *entry = hash_search(entries, (const void *) &rte->eref, HASH_ENTER, NULL);

		entry->index = foreach_current_index(cell) + 1;
	}
	return entries;
}

/* 0 for what is no relation of the plan: an outer join's own index, or a level that was dropped. */
static int
flat_index(HTAB *entries, const PlannerInfo *root, int relid)
{
	if (relid <= 0 || relid > list_length(root->parse->rtable))
		return 0;

	const RangeTblEntry *rte = list_nth(root->parse->rtable, relid - 1);
	const FlatEntry *entry = hash_search(entries, (const void *) &rte->eref, HASH_FIND, NULL);

	return entry != NULL && rte->rtekind != RTE_JOIN ? entry->index : 0;
}

static Relids
flat_relids(HTAB *entries, const Note *note)
{
	Relids result = NULL;
	int relid = -1;

	while (note->root != NULL && (relid = bms_next_member(note->relids, relid)) >= 0)
	{
		int index = flat_index(entries, note->root, relid);

		if (index != 0)
			result = bms_add_member(result, index);
	}
	return result;
}

static void
describe_relations(Decisions *decisions, HTAB *entries, const PlannerInfo *root, int subquery)
{
	check_stack_depth();
	for (int relid = 1; relid < root->simple_rel_array_size; relid++)
	{
		const RelOptInfo *rel = root->simple_rel_array[relid];
		int index = flat_index(entries, root, relid);

		if (index == 0)
			continue;
		if (subquery != 0)
			decisions->relations[index].subquery = subquery;
		if (rel == NULL)
			continue;
		decisions->relations[index].rows = rel->rows;
		if (rel->subroot != NULL)
			describe_relations(decisions, entries, rel->subroot, index);
	}
}

static void *
copy_of(const void *value, size_t size)
{
	return memcpy(palloc(size), value, size);
}

static void
file_note(Decisions *decisions, const Note *note, Relids relids)
{
	switch (note->kind)
	{
		case NOTE_SEARCH:
		{
			SearchNote search = note->search;

			search.relids = relids;
			search.strategy = note->text;
			decisions->searches = lappend(decisions->searches, copy_of(&search, sizeof(search)));
			break;
		}
		case NOTE_ESTIMATE:
		{
			EstimateNote estimate = {relids, note->rows, note->text, note->detail};

			decisions->estimates =
			    lappend(decisions->estimates, copy_of(&estimate, sizeof(estimate)));
			break;
		}
		case NOTE_ASIDE:
		{
			AsideNote aside = {relids, note->text};

			if (note->root == NULL)
				decisions->aside_reason = note->text;
			else
				decisions->asides = lappend(decisions->asides, copy_of(&aside, sizeof(aside)));
			break;
		}
		case NOTE_REWRITE:
		case NOTE_UNUSED_VIEW:
		{
			RewriteNote rewrite = {note->text, note->detail};
			List **notes =
			    note->kind == NOTE_REWRITE ? &decisions->rewrites : &decisions->unused_views;

			*notes = lappend(*notes, copy_of(&rewrite, sizeof(rewrite)));
			break;
		}
		case NOTE_HINT:
			decisions->hints = lappend(decisions->hints, copy_of(&note->hint, sizeof(HintNote)));
			break;
		case NOTE_WARNING:
			decisions->warnings = append_new_string(decisions->warnings, note->text);
			break;
		case NOTE_DISCARDED:
			break;
	}
}

Decisions *
record_decisions(const Recording *recording, const PlannedStmt *plan)
{
	Decisions *decisions = palloc0(sizeof(Decisions));
	HTAB *entries = index_flat_entries(plan);
	List *roots = NIL;
	ListCell *cell;

	foreach (cell, recording->notes)
	{
		const Note *note = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (note->kind == NOTE_DISCARDED)
			continue;
		file_note(decisions, note, flat_relids(entries, note));
		for (PlannerInfo *root = note->root; root != NULL; root = root->parent_root)
			roots = list_append_unique_ptr(roots, root);
	}

	decisions->relations = palloc0((list_length(plan->rtable) + 1) * sizeof(RelationNote));
	foreach (cell, roots)
		describe_relations(decisions, entries, lfirst(cell), 0);
	hash_destroy(entries);
	return decisions;
}
