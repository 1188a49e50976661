/* Streams of bytes, so that a large state can pass between processes without a second copy. */
#ifndef CBO_STATS_BYTE_STREAM_H
#define CBO_STATS_BYTE_STREAM_H

#include "lib/stringinfo.h"

typedef struct ByteSink
{
	StringInfoData buffer;
	void (*drain)(struct ByteSink *sink); /* empties the buffer; NULL to keep all in it */
	void *arg;
} ByteSink;

typedef struct ByteSource
{
	const char *at;
	Size left;
	void (*refill)(struct ByteSource *source); /* sets the above; NULL if there is no more */
	void *arg;
} ByteSource;

extern void byte_sink_write(ByteSink *sink, const void *bytes, Size size);

/* Raises an error if the stream ends first. */
extern void byte_source_read(ByteSource *source, void *bytes, Size size);

/* Raises an error unless what was read makes sense. */
extern void byte_source_require(bool is_sound);

#define SINK_PUT(sink, field) byte_sink_write(sink, &(field), sizeof(field))
#define SOURCE_GET(source, field) byte_source_read(source, &(field), sizeof(field))

#endif
