// The locks that were lately contended. Reading them while nobody waits shows who holds them.
#pragma once

#include "sampler/picture.h"

// Notes the locks that the picture's threads wait for, and adds the noted ones that are held.
void picture_add_recent(struct picture *picture);

// Reads them all now, for the look in progress.
void recent_read(struct observed *process);
void recent_forget_images(struct observed *process);
// What recent_read() saw of a lock, or NULL.
const uint8_t *recent_image(const struct observed *process, const struct wait *lock);
