/* Prints what check has found. */
#pragma once

#include "base/buffer.h"
#include "plan/findings.h"

void check_report_add_text(const struct findings *findings, struct buffer *result);
void check_report_add_json(const struct findings *findings, struct buffer *result);
