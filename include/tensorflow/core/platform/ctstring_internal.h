// One element of a string tensor, for 64-bit little-endian machines. Programs compile these functions in, so
// the layout is part of the ABI, and either side may realloc or free a large string's block.

#ifndef TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_
#define TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_

#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// The form is in the low two bits of the first byte, and every `size` field holds the length above them.
typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,
  TF_TSTR_LARGE = 1,
  TF_TSTR_OFFSET = 2,
  TF_TSTR_VIEW = 3,
  TF_TSTR_TYPE_MASK = 3
} TF_TString_Type;

enum { TF_TString_SmallCapacity = 22 };

// The text and a NUL lie in the element itself.
typedef struct TF_TString_Small {
  uint8_t size;
  char str[TF_TString_SmallCapacity + 1];
} TF_TString_Small;

// The text and a NUL lie in `cap` + 1 bytes from malloc.
typedef struct TF_TString_Large {
  size_t size;
  size_t cap;
  char* ptr;
} TF_TString_Large;

// The text starts `offset` bytes after the element does.
typedef struct TF_TString_Offset {
  uint32_t size;
  uint32_t offset;
  uint32_t count;
} TF_TString_Offset;

// Someone else owns the text.
typedef struct TF_TString_View {
  size_t size;
  const char* ptr;
} TF_TString_View;

typedef struct TF_TString_Raw {
  uint8_t raw[24];
} TF_TString_Raw;

typedef struct TF_TString {
  union {
    TF_TString_Small smll;
    TF_TString_Large large;
    TF_TString_Offset offset;
    TF_TString_View view;
    TF_TString_Raw raw;
  } u;
} TF_TString;

static inline void TF_TString_Init(TF_TString* str) { memset(str, 0, sizeof(*str)); }

static inline TF_TString_Type TF_TString_GetType(const TF_TString* str) {
  return (TF_TString_Type)(str->u.raw.raw[0] & TF_TSTR_TYPE_MASK);
}

static inline size_t TF_TString_GetSize(const TF_TString* str) {
  const TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return str->u.smll.size >> 2;
  if (type == TF_TSTR_OFFSET) return str->u.offset.size >> 2;
  return str->u.large.size >> 2;
}

// 0 for the forms that borrow their text.
static inline size_t TF_TString_GetCapacity(const TF_TString* str) {
  const TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return TF_TString_SmallCapacity;
  return type == TF_TSTR_LARGE ? str->u.large.cap : 0;
}

static inline const char* TF_TString_GetDataPointer(const TF_TString* str) {
  const TF_TString_Type type = TF_TString_GetType(str);
  if (type == TF_TSTR_SMALL) return str->u.smll.str;
  if (type == TF_TSTR_OFFSET) return (const char*)str + str->u.offset.offset;
  return type == TF_TSTR_LARGE ? str->u.large.ptr : str->u.view.ptr;
}

// Frees a large string's block and leaves it empty. The other forms own nothing.
static inline void TF_TString_Dealloc(TF_TString* str) {
  if (TF_TString_GetType(str) != TF_TSTR_LARGE) return;
  free(str->u.large.ptr);
  TF_TString_Init(str);
}

// Gives the string a block of at least `capacity` bytes that holds the first `kept` of its text. Without
// memory, it returns null and changes nothing.
static inline char* TF_TString_MoveToBlock(TF_TString* str, size_t capacity, size_t kept) {
  const int owns_block = TF_TString_GetType(str) == TF_TSTR_LARGE;
  char* block;
  if (capacity > SIZE_MAX >> 2) return NULL;
  capacity |= 15;
  block = (char*)realloc(owns_block ? str->u.large.ptr : NULL, capacity + 1);
  if (block == NULL) return NULL;
  if (!owns_block && kept > 0) memcpy(block, TF_TString_GetDataPointer(str), kept);
  block[kept] = '\0';
  str->u.large.size = kept << 2 | TF_TSTR_LARGE;
  str->u.large.cap = capacity;
  str->u.large.ptr = block;
  return block;
}

// Keeps as much of the text as fits, and returns it for writing, or null without memory.
static inline char* TF_TString_ResizeUninitialized(TF_TString* str, size_t new_size) {
  const size_t old_size = TF_TString_GetSize(str);
  const size_t kept = old_size < new_size ? old_size : new_size;
  if (new_size <= TF_TString_SmallCapacity) {
    TF_TString small;
    TF_TString_Init(&small);
    if (kept > 0) memcpy(small.u.smll.str, TF_TString_GetDataPointer(str), kept);
    small.u.smll.size = (uint8_t)(new_size << 2);
    TF_TString_Dealloc(str);
    *str = small;
    return str->u.smll.str;
  }
  if (new_size > TF_TString_GetCapacity(str) && TF_TString_MoveToBlock(str, new_size, kept) == NULL)
    return NULL;
  str->u.large.size = new_size << 2 | TF_TSTR_LARGE;
  str->u.large.ptr[new_size] = '\0';
  return str->u.large.ptr;
}

// Fills any new bytes with `c`.
static inline char* TF_TString_Resize(TF_TString* str, size_t new_size, char c) {
  const size_t old_size = TF_TString_GetSize(str);
  char* text = TF_TString_ResizeUninitialized(str, new_size);
  if (text != NULL && new_size > old_size) memset(text + old_size, c, new_size - old_size);
  return text;
}

// Copies borrowed text first.
static inline char* TF_TString_GetMutableDataPointer(TF_TString* str) {
  if (TF_TString_GetType(str) == TF_TSTR_LARGE) return str->u.large.ptr;
  return TF_TString_ResizeUninitialized(str, TF_TString_GetSize(str));
}

static inline void TF_TString_Reserve(TF_TString* str, size_t new_cap) {
  const size_t size = TF_TString_GetSize(str);
  if (new_cap <= TF_TString_SmallCapacity || new_cap <= TF_TString_GetCapacity(str)) return;
  TF_TString_MoveToBlock(str, new_cap > size ? new_cap : size, size);
}

// At least doubles the capacity whenever it grows.
static inline void TF_TString_ReserveAmortized(TF_TString* str, size_t new_cap) {
  const size_t capacity = TF_TString_GetCapacity(str);
  if (new_cap > capacity) TF_TString_Reserve(str, new_cap > 2 * capacity ? new_cap : 2 * capacity);
}

// Borrows `src`, which must outlive the string.
static inline void TF_TString_AssignView(TF_TString* dst, const char* src, size_t size) {
  TF_TString_Dealloc(dst);
  dst->u.view.size = size << 2 | TF_TSTR_VIEW;
  dst->u.view.ptr = src;
}

// In the next three, the source must not lie in `dst`.
static inline void TF_TString_Copy(TF_TString* dst, const char* src, size_t size) {
  char* text = TF_TString_ResizeUninitialized(dst, size);
  if (text != NULL && size > 0) memcpy(text, src, size);
}

static inline void TF_TString_AppendN(TF_TString* dst, const char* src, size_t src_size) {
  const size_t old_size = TF_TString_GetSize(dst);
  char* text;
  if (src_size == 0) return;
  TF_TString_ReserveAmortized(dst, old_size + src_size);
  text = TF_TString_ResizeUninitialized(dst, old_size + src_size);
  if (text != NULL) memcpy(text + old_size, src, src_size);
}

static inline void TF_TString_Append(TF_TString* dst, const TF_TString* src) {
  TF_TString_AppendN(dst, TF_TString_GetDataPointer(src), TF_TString_GetSize(src));
}

// Copies text that `src` owns, and borrows text that it borrows.
static inline void TF_TString_Assign(TF_TString* dst, const TF_TString* src) {
  if (dst == src) return;
  if (TF_TString_GetType(src) == TF_TSTR_SMALL || TF_TString_GetType(src) == TF_TSTR_LARGE) {
    TF_TString_Copy(dst, TF_TString_GetDataPointer(src), TF_TString_GetSize(src));
  } else {
    TF_TString_AssignView(dst, TF_TString_GetDataPointer(src), TF_TString_GetSize(src));
  }
}

// As TF_TString_Assign, but a large `src` hands over its block and becomes empty.
static inline void TF_TString_Move(TF_TString* dst, TF_TString* src) {
  if (dst == src || TF_TString_GetType(src) != TF_TSTR_LARGE) {
    TF_TString_Assign(dst, src);
    return;
  }
  TF_TString_Dealloc(dst);
  *dst = *src;
  TF_TString_Init(src);
}

#endif  // TENSORFLOW_CORE_PLATFORM_CTSTRING_INTERNAL_H_
