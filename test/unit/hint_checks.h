/* What must hold of the hint scanner and parser on any text: for the unit test and the fuzzer. */
#ifndef CBO_TEST_HINT_CHECKS_H
#define CBO_TEST_HINT_CHECKS_H

#include <string.h>

#include "check.h"
#include "hints/parser.h"

static inline bool
span_is_within(Span inner, Span outer)
{
	return outer.start <= inner.start && inner.start <= inner.end && inner.end <= outer.end;
}

static inline void
check_sound_hint(const ParsedHint *hint)
{
	CHECK(hint->kind != HINT_UNKNOWN && hint->rows >= 0 && isfinite(hint->rows));
	for (int i = 0; i < hint->nnames; i++)
		CHECK(span_is_within(hint->names[i].name, hint->text) &&
		      hint->names[i].name.start < hint->names[i].name.end);
	if (hint->kind != HINT_JOIN_ORDER)
		return;

	/* The joins form one tree over all the names. */
	CHECK(hint->njoins == hint->nnames - 1);
	CHECK(hint->joins[hint->njoins - 1].start == 0);
	CHECK(hint->joins[hint->njoins - 1].end == (size_t) hint->nnames);
	for (int i = 0; i < hint->njoins; i++)
		for (int j = 0; j < i; j++)
			CHECK(span_is_within(hint->joins[j], hint->joins[i]) ||
			      hint->joins[j].end <= hint->joins[i].start);
}

static inline void
check_parsing(const char *text, size_t length)
{
	static ParsedHint hint;
	SqlText hints = {text, length, false};
	size_t at = 0;

	for (size_t before = 0; hint_parse_next(&hints, &at, &hint); before = at)
	{
		CHECK(at > before && span_is_within(hint.text, (Span){before, length}));
		if (hint.flaw == NULL)
			check_sound_hint(&hint);
	}
}

/* The text need not end in a zero, so that a sanitizer sees any read past it. */
static inline void
check_any_text(const char *text, size_t length)
{
	HintComment comments[4];
	int capacity = (int) (sizeof(comments) / sizeof(comments[0]));

	check_parsing(text, length);
	for (int escapes = 0; escapes < 2; escapes++)
	{
		SqlText sql = {text, length, escapes};
		int count = hint_scan(&sql, 0, escapes ? length / 2 : 0, comments, capacity);

		for (int i = 0; i < count && i < capacity; i++)
		{
			CHECK(comments[i].start <= comments[i].end);
			CHECK(comments[i].end + 2 <= comments[i].scope_end && comments[i].scope_end <= length);
			CHECK(memcmp(text + comments[i].start - 3, HINT_MARK, 3) == 0);
			CHECK(memcmp(text + comments[i].end, "*/", 2) == 0);
			check_parsing(text + comments[i].start, comments[i].end - comments[i].start);
		}
		count = hint_scan_body(&sql, 1 + escapes, "SELECT", comments, capacity);
		for (int i = 0; i < count && i < capacity; i++)
			CHECK(comments[i].start <= comments[i].end && comments[i].end + 2 <= length);
	}
}

#endif
