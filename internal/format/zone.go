package format

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // Every site must know every zone, and small machines often have no files of them.
)

// LoadZone returns the time zone of a name such as Europe/Berlin. UTC, in any letter case, is time.UTC.
func LoadZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	// Local and localtime would mean something else at each site.
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" || name == "localtime" {
		return nil, fmt.Errorf("unknown time zone %s: give a name such as 'Europe/Berlin' or 'UTC'", Quote(name))
	}
	return zone, nil
}
