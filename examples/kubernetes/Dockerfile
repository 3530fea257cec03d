FROM scratch
COPY weir /usr/bin/weir
ENV PATH=/usr/bin
USER 65532
ENTRYPOINT ["weir"]
