package experiments

import "testing"

func TestResultsAreComparedWithoutTheirTimeOrOrder(t *testing.T) {
	lines := func(text string) *resultLines { return &resultLines{text: []byte(text)} }
	want := lines("1000,a,1,1\n1000,b,2,2\n2000,a,3,3\n3000,a,")
	if rows, err := sameResults(t.Context(), lines("5000,b,2,1\n5000,a,1,2\n6000,a,3,3\n"), want); rows != 2 || err != nil {
		t.Errorf("got %d, %v", rows, err)
	}
	if _, err := sameResults(t.Context(), lines("5000,b,2,1\n5000,a,7,2\n6000,a,3,3\n"), want); err == nil {
		t.Error("a wrong count went unseen")
	}
}
