"""The networks, codecs, tasks and sections of settings that come with bibridge."""

from bibridge.runtime.registry import CODECS, ENCODERS, FAMILIES, MIGRATIONS, NETWORKS, SECTIONS, TASKS, VERBS

NETWORKS.declare(
    {
        "ditxa": "bibridge.networks.ditxa:DiTXA",
        "keyword-mlp": "bibridge.catalogue.keyword_mlp:KeywordMLP",
        "latent-unet": "bibridge.older.latent_unet:LatentUNet",
        "mlp": "bibridge.networks.mlp:ResidualMLP",
        "picture-unet": "bibridge.older.picture_unet:PictureUNet",
        "unet": "bibridge.networks.unet:UNet",
        "vector-dit": "bibridge.networks.vector_dit:VectorDiT",
    }
)
CODECS.declare(
    {
        # The names that users give to `Pairs`.
        "text": "bibridge.modalities.text.codec:TextCodec",
        "image": "bibridge.modalities.picture.fitting:AnyImageCodec",
        "table": "bibridge.modalities.table.codec:TableCodec",
        # The further names that model folders and stores hold.
        "autoencoder": "bibridge.older.autoencoder:AutoencoderCodec",
        "cells": "bibridge.modalities.cell.codec:CellCodec",
        "labels": "bibridge.older.pictures:UntiledLabelCodec",
        "patch-pca": "bibridge.modalities.picture.patch_pca:PatchPCACodec",
        "spread-text": "bibridge.modalities.text.spread:SpreadTextCodec",
        "squares": "bibridge.modalities.picture.pixels:SquarePixelsCodec",
        "picture-labels": "bibridge.modalities.picture.codec:LabelCodec",
        "picture-tones": "bibridge.modalities.picture.codec:ToneCodec",
        "tones": "bibridge.older.pictures:SpectralToneCodec",
        "text-with-meaning": "bibridge.catalogue.meaning:MeaningCodec",
        "vae": "bibridge.modalities.picture.vae:VAECodec",
        "vectors": "bibridge.modalities.table.codec:TableCodec",
        "whole-image": "bibridge.catalogue.whole_picture:WholeImageCodec",
    }
)
ENCODERS.declare(
    {
        "sentence": "bibridge.modalities.text.encoder:SentenceEncoder",
        "vision-transformer": "bibridge.modalities.picture.encoder:PictureEncoder",
    }
)
TASKS.declare(
    {
        "authors": "bibridge.tasks.authors.task:AUTHORS",
        "captions": "bibridge.tasks.captions.task:CAPTIONS",
        "tables": "bibridge.tasks.tables.task:TABLES",
        "cells": "bibridge.tasks.cells.task:CELLS",
        "pairs": "bibridge.tasks.pairs.task:PAIRS",
        "pictures": "bibridge.tasks.pictures.task:PICTURES",
    }
)
FAMILIES.declare({"compact": "bibridge.catalogue.family:CATALOGUE"})
VERBS.declare(
    {
        "captions": "bibridge.tasks.captions.verbs:CaptionVerbs",
        "captions.compact": "bibridge.catalogue.verbs:CatalogueVerbs",
    }
)
MIGRATIONS.declare(
    {
        "asked": "bibridge.older.settings:asked",
        "cell path": "bibridge.older.cells:brownian_path",
        "cell volatility": "bibridge.older.cells:add_volatility",
        "codec": "bibridge.older.codecs:codec",
        "picture shard": "bibridge.older.picture_shards:add_shapes",
        "fingerprint": "bibridge.older.runs:fingerprint",
        "origin": "bibridge.older.runs:origin",
        "tables": "bibridge.older.tables:as_begun",
        **{kind: f"bibridge.older.headers:{kind}" for kind in ("model", "run", "store", "comparison")},
    }
)
SECTIONS.declare(
    {
        "data": "bibridge.tasks.captions.settings:CaptionSettings",
        "encoders": "bibridge.tasks.captions.settings:EncoderSettings",
        "text": "bibridge.modalities.text.settings:TextSettings",
        "image": "bibridge.modalities.picture.settings:ImageSettings",
        "finish": "bibridge.modalities.picture.settings:FinishSettings",
        "compact": "bibridge.catalogue.settings:CompactSettings",
        "cells": "bibridge.modalities.cell.settings:CellSettings",
        "tables": "bibridge.modalities.table.settings:TableSettings",
        "pairs": "bibridge.tasks.pairs.settings:PairSettings",
        "pictures": "bibridge.tasks.pictures.settings:PictureSettings",
    }
)
