package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// BackupPrefix begins every backup, of any version.
const BackupPrefix = "weir backup, format "

// Backup returns a backup of the node's site, as it is being made. Only its contents say whether it is whole.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	response, err := c.send(ctx, http.MethodGet, "/v1/backup", nil, nil) //nolint:bodyclose // The caller closes it.
	if err != nil {
		return nil, err
	}
	return download{response.Body, c.address}, nil
}

type download struct {
	io.ReadCloser
	address string
}

func (d download) Read(into []byte) (int, error) {
	n, err := d.ReadCloser.Read(into)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("the node at %s stopped sending it: check that the site is running, and try again", d.address)
	}
	return n, err
}
