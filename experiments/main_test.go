package experiments

import (
	"testing"

	"github.com/weir-stream/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.AtOnce(4)
	m.Run()
}
