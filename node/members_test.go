package node_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/weir-stream/weir/internal/client"
	"github.com/weir-stream/weir/internal/testenv"
	"github.com/weir-stream/weir/node"
)

func TestTermsThatNoTokenCanHaveAreABadRequest(t *testing.T) {
	n, err := node.Start(t.Context(), node.Config{Data: t.TempDir(), Files: t.TempDir(), Site: "oslo", Listen: "127.0.0.1:0", API: "127.0.0.1:0"})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, n.Close()) }()
	for terms, want := range map[client.Invitation]int{
		{}:                                 http.StatusBadRequest,
		{Uses: 1, ExpiresSeconds: -1}:      http.StatusBadRequest,
		{Uses: 1, ExpiresSeconds: 1 << 40}: http.StatusBadRequest,
		{Uses: 2, Replace: "lima"}:         http.StatusBadRequest,
		{Uses: 1, Replace: "lima"}:         http.StatusUnprocessableEntity,
	} {
		_, err := client.New(n.APIAddress()).InviteWith(t.Context(), terms)
		if refusal, found := errors.AsType[*client.Error](err); !found || refusal.Status != want {
			t.Errorf("%+v gives %v, want %d", terms, err, want)
		}
	}
}
