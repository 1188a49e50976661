/* Streams of bytes. */
#include "postgres.h"

#include "stats/byte_stream.h"

#define DRAIN_AT_BYTES (32 * 1024)

void
byte_sink_write(ByteSink *sink, const void *bytes, Size size)
{
	appendBinaryStringInfo(&sink->buffer, bytes, (int) size);
	if (sink->drain != NULL && sink->buffer.len >= DRAIN_AT_BYTES)
		sink->drain(sink);
}

void
byte_source_require(bool is_sound)
{
	if (!is_sound)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
		                errmsg("partial statistics are damaged or describe other columns")));
}

void
byte_source_read(ByteSource *source, void *bytes, Size size)
{
	for (char *out = bytes; size > 0;)
	{
		if (source->left == 0 && source->refill != NULL)
			source->refill(source);
		byte_source_require(source->left > 0);

		Size part = Min(size, source->left);

		memcpy(out, source->at, part);
		out += part;
		size -= part;
		source->at += part;
		source->left -= part;
	}
}
