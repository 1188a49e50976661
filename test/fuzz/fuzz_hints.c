/* libFuzzer's entry into the hint scanner and parser. hints.dict has their words. */
#include "../unit/hint_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_any_text((const char *) data, size);
	return 0;
}
