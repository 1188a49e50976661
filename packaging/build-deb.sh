#!/usr/bin/env bash
# Builds build/dist/postgresql-NN-pg-cbo_VERSION_ARCH.deb for the server that PG_CONFIG names.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if ! pg_config=$(command -v "${PG_CONFIG:-pg_config}"); then
	echo "${PG_CONFIG:-pg_config} is missing: install postgresql-server-dev-NN, or set PG_CONFIG" >&2
	exit 1
fi
pg_config=$(realpath -s "$pg_config")
if ! command -v dpkg-shlibdeps >/dev/null; then
	echo "dpkg-shlibdeps is missing: install dpkg-dev" >&2
	exit 1
fi

major=$("$pg_config" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')
if [[ $("$pg_config" --pkglibdir) != "/usr/lib/postgresql/$major/lib" ]]; then
	echo "$pg_config is not that of a Debian package: install postgresql-server-dev-$major" >&2
	exit 1
fi
package=postgresql-$major-pg-cbo
version=$(sed -n "s/^default_version = '\(.*\)'/\1/p" "$root/pg_cbo.control")
maintainer="${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>"

work=$root/build/deb-$major
tree=$work/debian/$package
rm -rf "$work" # Make would keep objects that were built with other flags.
umask 022
mkdir -p "$tree/DEBIAN" "$root/build/dist"
cd "$work"
make -s -f "$root/Makefile" -j"$(nproc)" VPATH= PG_CONFIG="$pg_config" DESTDIR="$tree" install

modules=("$tree/usr/lib/postgresql/$major/lib"/*.so)
strip --strip-unneeded "${modules[@]}"
chmod 644 "${modules[@]}"
install -D -m 644 "$root/LICENSE" "$tree/usr/share/doc/$package/copyright"
install -m 644 "$root/README.md" "$tree/usr/share/doc/$package"
install -D -m 644 -t "$tree/usr/share/doc/$package/docs" "$root"/docs/*

touch debian/control # dpkg-shlibdeps insists on one.
libraries=$(dpkg-shlibdeps -O "${modules[@]}" | sed 's/^shlibs:Depends=//')
gzip -9n >"$tree/usr/share/doc/$package/changelog.gz" <<CHANGELOG
pg-cbo ($version) unstable; urgency=medium

  * Built from the source of pg_cbo $version.

 -- $maintainer  $(date -R)
CHANGELOG
(cd "$tree" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
cat >"$tree/DEBIAN/control" <<CONTROL
Package: $package
Source: pg-cbo
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du -sk "$tree/usr" | cut -f1)
Depends: postgresql-$major, $libraries
Recommends: python3 (>= 3.9)
Section: database
Priority: optional
Description: cost-based optimizer for PostgreSQL $major
 pg_cbo takes over the join order, the row estimates and the place of
 aggregation in queries over many tables.
CONTROL
dpkg-deb --root-owner-group --build "$tree" "$root/build/dist"
