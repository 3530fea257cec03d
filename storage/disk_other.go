//go:build !linux

package storage

import (
	"errors"
	"os"
)

func allocate(*os.File, int64) error     { return errors.ErrUnsupported }
func punch(*os.File, int64, int64) error { return errors.ErrUnsupported }
