/* What both models share: two objects, numbered 1 and 2, and their marks. 0 is null. */
#define OBJECTS 2
#define FREE 0
#define YOUNG 1
#define MARKED 2
#define FRESH 3
#define BIT(object) (1 << (object))

byte mark[OBJECTS + 1];
byte allocated;
bool black; /* New objects are fresh. */

#define UNMARKED(object) (mark[object] == YOUNG)

/* No slot is reused, so a pointer to a freed object stays recognisable. */
inline allocate(into) {
  allocated++;
  into = allocated;
  mark[into] = (black -> FRESH : YOUNG)
}

inline sweep_one(object) {
  mark[object] = (mark[object] == YOUNG -> FREE : (mark[object] == FRESH -> YOUNG : mark[object]))
}

#define INTACT(object) ((object) == 0 || mark[object] != FREE)
