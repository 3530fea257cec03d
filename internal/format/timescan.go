package format

import (
	"strings"
	"time"
)

// cursor is the text that is still to be read.
type cursor string

func isDigit(b byte) bool  { return b-'0' <= 9 }
func isLetter(b byte) bool { return (b|0x20)-'a' < 26 }

func (s *cursor) peek() byte {
	if *s == "" {
		return 0
	}
	return (*s)[0]
}

func (s *cursor) take(b byte) bool {
	if *s == "" || (*s)[0] != b {
		return false
	}
	*s = (*s)[1:]
	return true
}

// skip passes over any of the given bytes, and over the no-break spaces that
// some systems put before AM and PM.
func (s *cursor) skip(set string) {
	for *s != "" {
		switch text := string(*s); {
		case strings.IndexByte(set, text[0]) >= 0:
			*s = (*s)[1:]
		case strings.HasPrefix(text, "\u00a0"):
			*s = (*s)[2:]
		case strings.HasPrefix(text, "\u202f"):
			*s = (*s)[3:]
		default:
			return
		}
	}
}

// number reads at most so many digits.
func (s *cursor) number(most int) (value, digits int) {
	for digits < most && digits < len(*s) && isDigit((*s)[digits]) {
		value = value*10 + int((*s)[digits]-'0')
		digits++
	}
	*s = (*s)[digits:]
	return value, digits
}

// word takes the next run of letters if it is one of words, in any letter case.
func (s *cursor) word(words ...string) bool {
	next := s.letters()
	for _, word := range words {
		if strings.EqualFold(next, word) {
			*s = (*s)[len(next):]
			return true
		}
	}
	return false
}

func (s *cursor) letters() string {
	n := 0
	for n < len(*s) && isLetter((*s)[n]) {
		n++
	}
	return string((*s)[:n])
}

// name takes the next run of letters if it is name, or three or more of its first letters.
func (s *cursor) name(name string) bool {
	next := s.letters()
	if len(next) < 3 || len(next) > len(name) || !strings.EqualFold(next, name[:len(next)]) {
		return false
	}
	*s = (*s)[len(next):]
	return true
}

// month reads the name of a month, and returns 0 if there is none.
func (s *cursor) month() int {
	for m := time.January; m <= time.December && isLetter(s.peek()); m++ {
		if s.name(m.String()) {
			return int(m)
		}
	}
	return 0
}

func (s *cursor) weekday() bool {
	for d := time.Sunday; d <= time.Saturday && isLetter(s.peek()); d++ {
		if s.name(d.String()) {
			return true
		}
	}
	return false
}

// fraction reads the digits after a decimal mark as microseconds.
func (s *cursor) fraction() (micro int, found bool) {
	micro, digits := s.number(6)
	for range 6 - digits {
		micro *= 10
	}
	for isDigit(s.peek()) {
		*s = (*s)[1:]
	}
	return micro, digits > 0
}

func fullYear(year, digits int) int {
	switch {
	case digits == 4:
		return year
	case digits != 2:
		return 0
	case year < 69:
		return 2000 + year
	default:
		return 1900 + year
	}
}

// scan reads any known spelling, and returns the order of day and month if the text proves it.
func (c *civil) scan(text string, order DateOrder) (DateOrder, error) {
	s := cursor(text)
	if s.weekday() {
		s.skip(", .")
	}
	proved, err := c.scanDate(&s, order)
	if err != nil {
		return UnknownOrder, err
	}
	s.skip(" ,Tt:_")
	if s.word("at") {
		s.skip(" ")
	}
	// Without a time of day, what looks like an offset is more often an hour or a serial number.
	if isDigit(s.peek()) {
		if !c.scanClock(&s) {
			return UnknownOrder, ErrNotTime
		}
		c.scanZone(&s)
	}
	if c.year < 0 {
		s.skip(" ")
		c.year = fullYear(s.number(4))
	}
	switch {
	case s == "" && c.year > 0:
		return proved, nil
	case len(s) >= 3 && len(s) <= 5 && s.letters() == string(s):
		return UnknownOrder, ErrZoneName
	default:
		return UnknownOrder, ErrNotTime
	}
}

const dateMarks = " ,./-"

func (c *civil) scanDate(s *cursor, order DateOrder) (DateOrder, error) {
	if c.month = s.month(); c.month != 0 {
		c.scanDayAndYear(s)
		return UnknownOrder, nil
	}
	first, digits := s.number(8)
	if digits == 8 && s.peek() == 'T' {
		c.year, c.month, c.day = first/10000, first/100%100, first%100
		return UnknownOrder, nil
	}
	if digits == 0 || digits == 3 || digits > 4 {
		return UnknownOrder, ErrNotTime
	}
	s.word("st", "nd", "rd", "th")
	mark := s.peek()
	s.skip(dateMarks)
	named := s.month()
	second, secondDigits := named, 1
	if named == 0 {
		second, secondDigits = s.number(2)
	}
	if secondDigits == 0 || (named == 0 && (s.peek() != mark || !strings.ContainsRune("./-", rune(mark)))) {
		return UnknownOrder, ErrNotTime
	}
	s.skip(dateMarks)
	third, thirdDigits := s.number(4)
	switch {
	case digits == 4 && (thirdDigits == 1 || thirdDigits == 2):
		c.year, c.month, c.day = first, second, third
		return UnknownOrder, nil
	case digits == 4 || (thirdDigits != 2 && thirdDigits != 4):
		return UnknownOrder, ErrNotTime
	}
	c.year, c.month, c.day = fullYear(third, thirdDigits), second, first
	if named != 0 {
		return UnknownOrder, nil
	}
	return c.settle(order, mark == '.', thirdDigits == 2)
}

// settle decides between a date read with its day first and the other reading.
func (c *civil) settle(order DateOrder, dotted, shortYear bool) (proved DateOrder, err error) {
	switch {
	case c.month > 12:
		proved = MonthFirst
	case shortYear && !dotted && order != MonthFirst:
		// 25/12/26 may just as well begin with its year.
		return UnknownOrder, ErrAmbiguousDate
	case c.day > 12:
		proved = DayFirst
	case order == UnknownOrder && !dotted && c.day != c.month:
		return UnknownOrder, ErrAmbiguousDate
	}
	if proved != UnknownOrder && order != UnknownOrder && proved != order {
		return UnknownOrder, ErrAmbiguousDate
	}
	if proved == MonthFirst || order == MonthFirst {
		c.day, c.month = c.month, c.day
	}
	return proved, nil
}

// scanDayAndYear reads what follows a leading month. The year is left at -1 if
// the time of day comes first, as in "Jan 5 10:00:00 2026".
func (c *civil) scanDayAndYear(s *cursor) {
	s.skip(dateMarks)
	c.day, _ = s.number(2)
	if isDigit(s.peek()) {
		return
	}
	s.word("st", "nd", "rd", "th")
	s.skip(dateMarks)
	ahead := *s
	if year, digits := ahead.number(4); ahead.peek() == ':' {
		c.year = -1
	} else {
		c.year, *s = fullYear(year, digits), ahead
	}
}

func (c *civil) scanClock(s *cursor) bool {
	var digits int
	c.hour, _ = s.number(2)
	mark := s.peek()
	if mark == ':' || mark == '.' || isDigit(mark) {
		marked := !isDigit(mark) && s.take(mark)
		if c.minute, digits = s.number(2); digits != 2 {
			return false
		}
		if (marked && s.take(mark)) || (!marked && isDigit(s.peek())) {
			if c.second, digits = s.number(2); digits != 2 {
				return false
			}
			if s.take('.') || s.take(',') {
				c.micro, _ = s.fraction()
			}
		}
	}
	s.skip(" ")
	before := len(*s)
	return c.scanHalfDay(s) && (digits == 2 || len(*s) < before)
}

// scanHalfDay applies AM or PM if it is there, and reports whether the hour allows that.
func (c *civil) scanHalfDay(s *cursor) bool {
	half := s.peek() | 0x20
	if len(*s) >= 4 && (half == 'a' || half == 'p') && strings.EqualFold(string((*s)[1:4]), ".m.") {
		*s = (*s)[4:]
	} else if !s.word("am", "pm") {
		return true
	}
	valid := c.hour <= 12
	if c.hour %= 12; half == 'p' {
		c.hour += 12
	}
	return valid
}

// scanZone reads UTC or an offset, and a zone's name that only repeats the offset.
func (c *civil) scanZone(s *cursor) {
	s.skip(" ")
	c.zoned = s.word("z", "utc", "gmt", "ut")
	ahead, sign := *s, 1
	if ahead.take('-') {
		sign = -1
	}
	if sign < 0 || ahead.take('+') {
		hours, digits := ahead.number(2)
		ahead.take(':')
		minutes, minuteDigits := ahead.number(2)
		if digits == 0 || minuteDigits == 1 || hours > 23 || minutes > 59 {
			return
		}
		c.zoned, c.offset, *s = true, sign*(hours*3600+minutes*60), ahead
		if s.take(' ') && len(s.letters()) >= len("CET") {
			*s = (*s)[len(s.letters()):]
		}
	}
	if open := s.peek(); c.zoned && (open == '[' || open == '(') {
		*s = (*s)[strings.IndexAny(string(*s), "])")+1:]
	}
}
