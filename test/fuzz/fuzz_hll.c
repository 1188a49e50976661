/* libFuzzer's entry into the encoding of sketches: whatever is valid survives a round trip. */
#include <stdlib.h>
#include <string.h>

#include "sketch/hll.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static Hll *
decoded(const uint8_t *bytes, size_t size)
{
	int precision = sketch_hll_encoded_precision(bytes);
	Hll *hll = sketch_hll_init(malloc(sketch_hll_size(precision)), precision);

	sketch_hll_merge_encoded(hll, bytes, size);
	return hll;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (sketch_hll_validate(data, size) != NULL)
		return 0;

	Hll *first = decoded(data, size);
	size_t encoded_size = sketch_hll_encoded_size(first);
	uint8_t *encoded = malloc(encoded_size);

	sketch_hll_encode(first, encoded);
	if (sketch_hll_validate(encoded, encoded_size) != NULL)
		abort();

	Hll *second = decoded(encoded, encoded_size);

	if (!(sketch_hll_count(first) >= 0) || sketch_hll_count(first) != sketch_hll_count(second))
		abort();
	free(second);
	free(encoded);
	free(first);
	return 0;
}
