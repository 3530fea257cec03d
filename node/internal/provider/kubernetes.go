package provider

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// KubernetesConfig names a StatefulSet of workers. A Secret of the same name
// holds each pod's token, under the pod's name.
type KubernetesConfig struct {
	StatefulSet string
	// API is the server's https URL. Left out, it is that of the cluster in which this process runs.
	API string
	// Account is a folder with the files token, ca.crt and namespace. Left out, it is the pod's own.
	Account string
	// Namespace, if given, is used instead of the account's.
	Namespace string
}

// kubernetes gives slot n to pod n, and has as many pods as reach the highest that has a token.
type kubernetes struct {
	api                   *apiServer
	name                  string
	secretPath, scalePath string
	// turn keeps this node's calls from conflicting with each other.
	turn sync.Mutex
}

// NewKubernetes returns a provider that scales a StatefulSet. It does not yet contact the server.
func NewKubernetes(config KubernetesConfig) (Provider, error) {
	api, namespace, err := newAPIServer(config)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(checkName("StatefulSet", config.StatefulSet), checkName("namespace", namespace)); err != nil {
		return nil, err
	}
	return &kubernetes{
		api: api, name: config.StatefulSet,
		secretPath: "/api/v1/namespaces/" + namespace + "/secrets/" + config.StatefulSet,
		scalePath:  "/apis/apps/v1/namespaces/" + namespace + "/statefulsets/" + config.StatefulSet + "/scale",
	}, nil
}

func (*kubernetes) Traits() Traits {
	return Traits{Name: "kubernetes", Boot: 20 * time.Second, Grace: time.Minute, Ordered: true}
}

func (k *kubernetes) Start(ctx context.Context, w Worker, token string) error {
	return k.setToken(ctx, w, []byte(token))
}

func (k *kubernetes) Stop(ctx context.Context, w Worker) error { return k.setToken(ctx, w, nil) }

func (*kubernetes) Ended(Worker) error { return nil }

func (k *kubernetes) Close() { k.api.client.CloseIdleConnections() }

type secret struct {
	// In a patch, a nil value removes its key.
	Data map[string][]byte `json:"data"`
}

type scale struct {
	Metadata struct {
		// In a patch, this is a condition.
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Spec struct {
		Replicas int `json:"replicas"`
	} `json:"spec"`
}

func (k *kubernetes) setToken(ctx context.Context, w Worker, token []byte) error {
	k.turn.Lock()
	defer k.turn.Unlock()
	patch := secret{map[string][]byte{k.name + "-" + strconv.Itoa(w.Slot): token}}
	if _, err := call(ctx, k.api, http.MethodPatch, k.secretPath, &patch); err != nil {
		return err
	}
	// It looks again after each change, in case another node changed the Secret meanwhile.
	for {
		size, err := call[scale](ctx, k.api, http.MethodGet, k.scalePath, nil)
		if err != nil {
			return err
		}
		tokens, err := call[secret](ctx, k.api, http.MethodGet, k.secretPath, nil)
		if err != nil || size.Spec.Replicas == k.pods(tokens) {
			return err
		}
		size.Spec.Replicas = k.pods(tokens)
		if _, err := call(ctx, k.api, http.MethodPatch, k.scalePath, &size); errors.Is(err, errConflict) {
			time.Sleep(conflictPause)
		} else if err != nil {
			return err
		}
	}
}

// pods returns how many pods it takes to have all those with a token.
func (k *kubernetes) pods(tokens secret) (n int) {
	for key := range tokens.Data {
		number, ours := strings.CutPrefix(key, k.name+"-")
		if ordinal, err := strconv.ParseUint(number, 10, 8); ours && err == nil {
			n = max(n, int(ordinal)+1)
		}
	}
	return n
}
