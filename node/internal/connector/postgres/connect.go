package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-stream/weir/node/internal/connector/remote"
)

const connectTimeout = 10 * time.Second

// The values of sslmode.
const (
	disable    = "disable"
	prefer     = "prefer"
	require    = "require"
	verifyFull = "verify-full"
)

// Server is where to connect, and as whom.
type Server struct {
	host           string
	port           uint16
	database       string
	User, Password string
	// sslMode is empty unless the URL sets it.
	sslMode string
	// TLS is set if the table has options for it, and then the server's certificate is checked.
	TLS remote.TLS
}

// ParseURL reads postgres://user:password@host:port/database?sslmode=mode. It is
// stricter than libpq, whose other parameters can name files and sockets.
func ParseURL(text string) (Server, error) {
	if err := remote.CheckURL(text); err != nil {
		return Server{}, err
	}
	u, err := url.Parse(strings.TrimPrefix(text, "jdbc:"))
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || u.Hostname() == "" || strings.ContainsAny(u.Host, "/,") {
		return Server{}, errors.New("url must be like 'postgres://user@host:5432/database'")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "5432"), 10, 16)
	if err != nil {
		return Server{}, errors.New("the port in url must be a number up to 65535")
	}
	s := Server{host: u.Hostname(), port: uint16(port), database: strings.TrimPrefix(u.Path, "/"), User: u.User.Username()}
	s.Password, _ = u.User.Password()
	for name, values := range u.Query() {
		switch name {
		case "user":
			s.User = values[0]
		case "password":
			s.Password = values[0]
		case "sslmode":
			s.sslMode = values[0]
		default:
			return s, fmt.Errorf("url has the parameter %q, but only sslmode, user and password are read; certificates go in tls_ca, tls_cert and tls_key", name)
		}
	}
	switch s.sslMode {
	case "", disable, prefer, require, verifyFull:
		return s, nil
	}
	return s, fmt.Errorf("sslmode must be %s, %s, %s or %s", disable, prefer, require, verifyFull)
}

// Check reports why the settings cannot be used together.
func (s Server) Check() error {
	switch {
	case s.User == "":
		return errors.New("the table needs a user, as in 'postgres://user@host/database', or in the option username")
	case s.TLS != nil && (s.sslMode == disable || s.sslMode == prefer):
		return fmt.Errorf("sslmode=%s contradicts the tls options; leave it out", s.sslMode)
	}
	return nil
}

func (s Server) address() string { return net.JoinHostPort(s.host, strconv.Itoa(int(s.port))) }

func (s Server) connect(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig("host=localhost user=weir password=none sslmode=disable target_session_attrs=any")
	if err != nil {
		return nil, remote.SetupError{Err: err}
	}
	// Nothing that says where to go or who we are comes from PG* variables or ~/.pgpass.
	config.Host, config.Port, config.Database, config.User, config.Password = s.host, s.port, s.database, s.User, s.Password
	config.ConnectTimeout, config.Fallbacks = connectTimeout, nil
	config.RuntimeParams = map[string]string{"application_name": "weir", "client_encoding": "UTF8"}
	switch {
	case s.TLS != nil:
		if config.TLSConfig, err = s.TLS(); err != nil {
			return nil, err
		}
	case s.sslMode != disable:
		// As in libpq, only verify-full checks whom it is talking to.
		config.TLSConfig = &tls.Config{InsecureSkipVerify: s.sslMode != verifyFull}
		if cmp.Or(s.sslMode, prefer) == prefer {
			config.Fallbacks = []*pgconn.FallbackConfig{{Host: s.host, Port: s.port}}
		}
	}
	if config.TLSConfig != nil {
		config.TLSConfig.ServerName = s.host
	}
	conn, err := pgconn.ConnectConfig(ctx, config)
	if failure, found := errors.AsType[*pgconn.ConnectError](err); found {
		err = failure.Unwrap()
	}
	return conn, err
}

// explain names the server, and sorts a failure by its SQLSTATE.
func (s Server) explain(err error) error {
	refusal, found := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil:
		return nil
	case remote.IsSetup(err):
		return fmt.Errorf("PostgreSQL at %s: %w", s.address(), err)
	case !found:
		return remote.Unreached("PostgreSQL at "+s.address(), err, "the port, and the server's log")
	}
	err = fmt.Errorf("PostgreSQL at %s: %s", s.address(), describe(refusal))
	const wrongPassword = "28P01"
	if refusal.Code == wrongPassword && s.Password == "" {
		err = fmt.Errorf("%w; give one, as in password = '${DB_PASSWORD}'", err)
	}
	switch classOf(refusal) {
	case "08", "25", "40", "53", "55", "57", "58": // The connection, a standby, a deadlock, resources, a lock, a shutdown, the disk.
		return err
	}
	return remote.SetupError{Err: err}
}

func classOf(refusal *pgconn.PgError) string { return refusal.Code[:min(2, len(refusal.Code))] }

// describe keeps a server's message short and on one line, since it may quote a value.
func describe(refusal *pgconn.PgError) string {
	const longest = 300
	message := strings.Join(strings.Fields(refusal.Message), " ")
	if len(message) > longest {
		message = strings.ToValidUTF8(message[:longest], "") + "..."
	}
	return fmt.Sprintf("%s (SQLSTATE %s)", message, refusal.Code)
}
