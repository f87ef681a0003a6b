#pragma once

#include "support/value_pool.h"

// The steps of a random computation. Each takes its operands from the pool and adds what it makes.

namespace millrace::testing {

// Steps that give the same bits everywhere, and so may go in a callee.
void AddExactArithmetic(ValuePool& pool, Random& random);
void AddView(ValuePool& pool, Random& random);
void AddCopy(ValuePool& pool, Random& random);

void AddRoundedArithmetic(ValuePool& pool, Random& random);
void AddReduction(ValuePool& pool, Random& random);
void AddProduct(ValuePool& pool, Random& random);

}  // namespace millrace::testing
