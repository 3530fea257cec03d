# Any flag of `weir node --help`, without its dashes. The data folder remembers
# most of them, so removing a line does not undo it: give the value that you want.
data: /var/lib/weir/data
files: /var/lib/weir/files

# The first start fixes the name, which is otherwise the machine's.
#site: oslo

# To join a federation, set WEIR_JOIN in /etc/weir/environment.

#listen: 0.0.0.0:7421
#api: 127.0.0.1:7420
#cpu: 0.5
#memory: 512MB
