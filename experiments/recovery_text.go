package experiments

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

// lineBytes is the length of SEEP's sentence fragments.
const lineBytes = 140

// book is the lines that a word count reads, each as its words.
type book [][]string

// book returns the novel if there are traces, and says which text it is.
func (o Options) book() (book, string, error) {
	if o.Traces == "" {
		o.logf("no --traces folder was given, so this runs on generated text")
		return generatedBook(o.Seed), "Generated text, whose words follow Zipf's law.", nil
	}
	text, err := readZipped(filepath.Join(o.Traces, "text", "moby-dick.txt.gz"))
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the novel (%w): leave out --traces to use generated text", err)
	}
	b := bookOf(strings.FieldsFunc(strings.ToLower(string(text)), func(r rune) bool { return !unicode.IsLetter(r) }))
	if len(b) == 0 {
		return nil, "", fmt.Errorf("the novel in %s has no line of words: leave out --traces to use generated text", o.Traces)
	}
	return b, "Herman Melville's Moby-Dick, from Project Gutenberg.", nil
}

func readZipped(path string) ([]byte, error) {
	zipped, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, err := gzip.NewReader(bytes.NewReader(zipped))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(text)
}

func generatedBook(seed uint64) book {
	const length, vocabulary = 220_000, 30_000
	ranks := rand.NewZipf(rand.New(rand.NewPCG(seed, 0)), 1.05, 2, vocabulary)
	words := make([]string, length)
	for i := range words {
		words[i] = "w" + strconv.FormatUint(ranks.Uint64(), 10)
	}
	return bookOf(words)
}

// bookOf leaves out the words that do not fill a last line.
func bookOf(words []string) (b book) {
	start, length := 0, 0
	for i, word := range words {
		if length += len(word) + 1; length > lineBytes && i > start {
			b, start, length = append(b, words[start:i]), i, len(word)+1
		}
	}
	return b
}

func (b book) text() []byte {
	var text bytes.Buffer
	for _, line := range b {
		text.WriteString(strings.Join(line, " ") + "\n")
	}
	return text.Bytes()
}

// count returns the words of some lines of the book, which repeats without end.
func (b book) count(from, to int64) map[string]int64 {
	counts, n := map[string]int64{}, int64(len(b))
	for i, line := range b {
		if times := (to+n-1-int64(i))/n - (from+n-1-int64(i))/n; times > 0 {
			for _, word := range line {
				counts[word] += times
			}
		}
	}
	return counts
}

// countLog takes a word count's results as CSV with no header. It is safe for concurrent use.
type countLog struct {
	mu   sync.Mutex
	rows int64
	// windows are by their ends, in Unix milliseconds.
	windows map[int64]*countedWindow
}

type countedWindow struct {
	counts map[string]int64
	// arrived is when the latest of them did.
	arrived time.Time
}

// Write takes whole rows.
func (l *countLog) Write(p []byte) (int, error) {
	at := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range strings.Lines(string(p)) {
		cells := strings.Split(line, ",")
		if len(cells) < 3 {
			return 0, fmt.Errorf("%q is not a word's count", line)
		}
		end, badEnd := strconv.ParseInt(cells[0], 10, 64)
		count, badCount := strconv.ParseInt(cells[2], 10, 64)
		w := l.windows[end]
		if w == nil {
			w = &countedWindow{counts: map[string]int64{}}
			l.windows[end] = w
		}
		if _, repeated := w.counts[cells[1]]; repeated || badEnd != nil || badCount != nil {
			return 0, fmt.Errorf("the result %q is malformed, or came twice", line)
		}
		w.counts[cells[1]], w.arrived, l.rows = count, at, l.rows+1
	}
	return len(p), nil
}

// arrival returns when the latest result of a window came, or the zero time.
func (l *countLog) arrival(end time.Time) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w := l.windows[end.UnixMilli()]; w != nil {
		return w.arrived
	}
	return time.Time{}
}

// exact reports whether the windows with these ends hold just what a table gives
// that replays a book from origin.
func (l *countLog) exact(b book, rate int, origin time.Time, ends []time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	var from int64
	for _, end := range ends {
		to := end.Sub(origin).Milliseconds() * int64(rate) / 1000
		if w := l.windows[end.UnixMilli()]; w == nil || !maps.Equal(w.counts, b.count(from, to)) {
			return false
		}
		from = to
	}
	return true
}
