// What the keys do. Each takes the argument that its binding in keys.c gives.
#pragma once

#include "ui/state.h"

#define CONTROL(letter) ((letter)&0x1f)

enum { ESCAPE = 27, DELETE = 127 };

void act_quit(struct ui_state *state, long unused);
void act_redraw(struct ui_state *state, long unused);
void act_focus(struct ui_state *state, long focus);
void act_move(struct ui_state *state, long lines);
void act_page(struct ui_state *state, long pages);

void act_show(struct ui_state *state, long tab);
void act_next_tab(struct ui_state *state, long direction);
void act_tree(struct ui_state *state, long unused);
void act_choose(struct ui_state *state, long option); // the next value of one of the view's

void act_sort_by(struct ui_state *state, long column); // counted from 1; inverts if it is the same
void act_next_sort(struct ui_state *state, long direction);
void act_invert(struct ui_state *state, long unused);

void act_clear_filter(struct ui_state *state, long unused);
void act_finding(struct ui_state *state, long unused);
void act_holder(struct ui_state *state, long unused);

void act_pause(struct ui_state *state, long unused);
void act_refresh(struct ui_state *state, long direction); // 1 is less often
void act_step(struct ui_state *state, long samples);
void act_seek(struct ui_state *state, long percent);

// In prompt.c.
void act_prompt(struct ui_state *state, long prompt);
void act_search(struct ui_state *state, long direction);
bool prompt_take_key(struct ui_state *state, int key); // false if it keeps its usual meaning
void prompt_draw(const struct ui_state *state, struct pen pen);

// In mouse.c, for after KEY_MOUSE. A click on a button goes to press.
typedef void key_handler(struct ui_state *state, int key);
void mouse_handle(struct ui_state *state, key_handler *press);

// In save.c.
void act_save(struct ui_state *state, long unused);
