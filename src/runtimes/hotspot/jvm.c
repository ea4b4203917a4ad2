#include "runtimes/hotspot/jvm.h"

#include <string.h>
#include <sys/param.h>

uint64_t jvm_read(const struct jvm *jvm, uint64_t base, int64_t offset, size_t size)
{
	uint64_t value = 0;
	return base && offset != ABSENT &&
			       target_read(jvm->process->target, base + (uint64_t)offset, &value,
					   size)
		       ? value
		       : 0;
}

void excerpt_take(struct excerpt *ret, const struct jvm *jvm, uint64_t address, size_t size)
{
	ret->size = address ? target_read_some(jvm->process->target, address, ret->bytes,
					       MIN(size, sizeof(ret->bytes)))
			    : 0;
}

uint64_t excerpt_read(const struct excerpt *excerpt, int64_t offset, size_t size)
{
	uint64_t value = 0;
	if (offset >= 0 && (size_t)offset + size <= excerpt->size)
		memcpy(&value, excerpt->bytes + offset, size);
	return value;
}

struct number_stream stream_over(const struct jvm *jvm, const uint8_t *bytes, size_t size)
{
	return (struct number_stream){bytes, bytes + size, .skips_zero = jvm->version >= 20};
}

uint8_t stream_byte(struct number_stream *stream)
{
	stream->ran_out |= stream->at >= stream->end;
	return stream->ran_out ? 0 : *stream->at++;
}

// Pack200's UNSIGNED5: a byte below 192 is the last.
uint32_t stream_number(struct number_stream *stream)
{
	uint32_t sum = 0;
	for (unsigned i = 0; i < 5; i++) {
		uint32_t byte = stream_byte(stream);
		sum += (byte - stream->skips_zero) << 6 * i;
		if (byte < 192)
			break;
	}
	return stream->ran_out ? 0 : sum;
}
